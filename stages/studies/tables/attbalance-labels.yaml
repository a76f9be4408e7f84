about: AttBalance with 10% of the labels
source: AttBalance paper, Table 5
splits: [refcoco-val, refcoco+-val, refcocog-val]
model: {full: transvg-r50, small: tob-small}  # the paper does not say which ResNet
set: {model.tob.enabled: false, train.label_fraction: 0.1}
rows:
  - {name: without AttBalance, set: {loss.attbalance.enabled: false}, paper: [67.2, 43.7, 47.9]}
  - {name: with AttBalance, set: {loss.attbalance.enabled: true}, paper: [71.86, 51.00, 58.37]}
