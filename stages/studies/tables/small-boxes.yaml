about: drawing small boxes more often, against AttBalance's weighting of them (DAT)
metrics: [acc50, acc_small]
set: {loss.attbalance.enabled: true, loss.attbalance.dat: false, train.small_boxes: 0.0}
rows:
  - {name: neither}
  - {name: weighted, set: {loss.attbalance.dat: true}}
  - {name: drawn at 0.25, set: {train.small_boxes: 0.25}}
  - {name: drawn at 0.5, set: {train.small_boxes: 0.5}}
  - {name: both, set: {loss.attbalance.dat: true, train.small_boxes: 0.25}}
