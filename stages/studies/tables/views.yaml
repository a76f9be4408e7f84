about: stored views against augmenting online
rows:
  - {name: stored, set: {train.views: stored}}
  - {name: online, set: {train.views: online}}
