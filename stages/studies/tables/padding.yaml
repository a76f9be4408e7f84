about: padding dropped against the papers' padded square
rows:
  - {name: dropped, set: {model.padding: drop}}
  - {name: kept, set: {model.padding: keep}}
