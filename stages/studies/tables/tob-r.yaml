about: the number of tokens, r, that each ToB merges
source: ToB paper, Tables 4 and 5
splits: [refcocog-val, refcocog-test]
model: {full: tob, small: tob-small, tiny: tob-tiny}
set: {model.tob.enabled: true, loss.attbalance.enabled: false}
# A smaller model keeps the ratio to its preset's r, as far as it has tokens.
rows:
  - {name: r = 0, set: {model.tob.r: 0}, paper: [78.91, 79.12]}
  - {name: r = 4, set: {model.tob.r: {full: 4, small: 1}}, paper: [79.45, 79.61]}
  - {name: r = 16, set: {model.tob.r: {full: 16, small: 5, tiny: 1}}, paper: [80.05, 79.78]}
  - {name: r = 32, set: {model.tob.r: {full: 32, small: 10, tiny: 2}}, paper: [80.17, 79.64]}
  - {name: r = 64, set: {model.tob.r: {full: 64, small: 20, tiny: 4}}, paper: [80.39, 80.36]}
  - {name: r = 96, set: {model.tob.r: {full: 96, small: 30, tiny: 6}}, paper: [79.93, 79.87]}
  - {name: r = 128, set: {model.tob.r: {full: 128, small: 40, tiny: 8}}, paper: [79.26, 78.84]}
  - {name: r = 196, set: {model.tob.r: {full: 196, small: 61, tiny: 12}}, paper: [78.91, 78.77]}
