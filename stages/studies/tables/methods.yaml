about: neither method, either, and both
metrics: [acc50, merges_in_box]
rows:
  - {name: neither, set: {model.tob.enabled: false, loss.attbalance.enabled: false}}
  - {name: ToB, set: {model.tob.enabled: true, loss.attbalance.enabled: false}}
  - {name: AttBalance, set: {model.tob.enabled: false, loss.attbalance.enabled: true}}
  - {name: both, set: {model.tob.enabled: true, loss.attbalance.enabled: true}}
