about: the number of last layers that AttBalance supervises
source: AttBalance paper, Table 4
splits: [refcocog-val, refcocog-test]
model: {full: transvg-r101, small: tob-small}
set: {model.tob.enabled: false, loss.attbalance.enabled: true, model.stages: 6}
rows:
  - {name: 1 layer, set: {loss.attbalance.layers: 1}, paper: [74.18, 72.44]}
  - {name: 2 layers, set: {loss.attbalance.layers: 2}, paper: [73.63, 72.80]}
  - {name: 3 layers, set: {loss.attbalance.layers: 3}, paper: [73.73, 72.69]}
  - {name: 4 layers, set: {loss.attbalance.layers: 4}, paper: [74.16, 72.79]}
  - {name: 5 layers, set: {loss.attbalance.layers: 5}, paper: [72.71, 71.11]}
