about: how Eq. 3 pools over the words
source: ToB paper, Table 8
splits: [refcocog-val, refcocog-test]
model: {full: tob, small: tob-small, tiny: tob-tiny}
set: {model.tob.enabled: true, loss.attbalance.enabled: false}
rows:
  - {name: average, set: {model.tob.pooling: average}, paper: [80.39, 80.36]}
  - {name: max, set: {model.tob.pooling: max}, paper: [80.09, 79.87]}
  - {name: attention, set: {model.tob.pooling: attention}, paper: [80.15, 79.71]}
