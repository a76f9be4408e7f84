about: the number of vision layers, k, that feed the decoder
source: ToB paper, Table 3
splits: [refcocog-val, refcocog-test]
model: {full: tob, small: tob-small, tiny: tob-tiny}
set: {model.tob.enabled: true, loss.attbalance.enabled: false}
rows:
  - {name: k = 1, set: {model.fusion_layers: 1}, paper: [79.71, 79.69]}
  - {name: k = 2, set: {model.fusion_layers: 2}, paper: [80.27, 80.14]}
  - {name: k = 3, set: {model.fusion_layers: 3}, paper: [80.39, 80.36]}
  - {name: k = 4, set: {model.fusion_layers: {full: 4, small: 4}}, paper: [80.25, 80.04]}
  - {name: k = 5, set: {model.fusion_layers: {full: 5, small: 5}}, paper: [79.66, 79.25]}
