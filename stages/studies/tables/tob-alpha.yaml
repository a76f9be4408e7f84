about: alpha, from merging by similarity alone to merging by irrelevance alone
source: ToB paper, Table 7
splits: [refcocog-val, refcocog-test]
model: {full: tob, small: tob-small, tiny: tob-tiny}
set: {model.tob.enabled: true, loss.attbalance.enabled: false}
rows:
  - {name: alpha = 0.0, set: {model.tob.alpha: 0.0}, paper: [79.37, 78.91]}
  - {name: alpha = 0.1, set: {model.tob.alpha: 0.1}, paper: [79.53, 78.95]}
  - {name: alpha = 0.2, set: {model.tob.alpha: 0.2}, paper: [79.97, 79.61]}
  - {name: alpha = 0.3, set: {model.tob.alpha: 0.3}, paper: [80.39, 80.36]}
  - {name: alpha = 0.4, set: {model.tob.alpha: 0.4}, paper: [79.86, 79.62]}
  - {name: alpha = 0.5, set: {model.tob.alpha: 0.5}, paper: [79.57, 79.51]}
  - {name: alpha = 0.6, set: {model.tob.alpha: 0.6}, paper: [79.35, 78.91]}
  - {name: alpha = 0.7, set: {model.tob.alpha: 0.7}, paper: [79.45, 78.92]}
  - {name: alpha = 0.8, set: {model.tob.alpha: 0.8}, paper: [79.13, 78.66]}
  - {name: alpha = 0.9, set: {model.tob.alpha: 0.9}, paper: [78.97, 78.54]}
  - {name: alpha = 1.0, set: {model.tob.alpha: 1.0}, paper: [78.92, 78.40]}
