about: ToB against ToMe and ToE, and where each one's merges fall
source: ToB paper, Tables 2 and 5
splits: [refcocog-val, refcocog-test]
model: {full: tob, small: tob-small, tiny: tob-tiny}
metrics: [acc50, merges_in_box, box_share]
# The middle three rows remove equally many tokens.
set:
  loss.attbalance.enabled: false
  model.tob.r: &r {full: 64, small: 20, tiny: 4}
  model.tob.layers: &layers {full: [7, 8, 9, 10, 11, 12], small: [11, 12], tiny: [2, 3]}
rows:
  - name: Baseline
    set: {model.tob.enabled: false}
    paper: baseline/none
  - name: ToMe
    set:
      model.tob.enabled: false
      model.rival.method: tome
      model.rival.r: *r
      model.rival.layers: *layers
    paper: tome/none
  - name: ToE
    set:
      model.tob.enabled: false
      model.rival.method: toe
      model.rival.r: {full: 384, small: 40, tiny: 8}
      model.rival.layers: {full: [6], small: [10], tiny: [1]}
    paper: toe/none
  - name: ToB
    set: {model.tob.enabled: true}
    paper: tob/tob
  - name: ToMe + ToB
    set:
      model.tob.enabled: true
      model.tob.r: &more {full: 96, small: 30, tiny: 6}
      model.rival.method: tome
      model.rival.r: *more
      model.rival.layers: {full: [1, 2, 3, 4, 5, 6], small: [9, 10], tiny: [1]}
    paper: tome-tob/tob
