about: three readings of ToB's gate, Eq. 3 and 8
metrics: [acc50, merges_in_box]
set: {model.tob.enabled: true}
rows:
  - {name: normalised, set: {model.tob.gate: normalised}}
  - {name: literal, set: {model.tob.gate: literal}}
  - {name: none, set: {model.tob.gate: none}}
