about: the number of stored views beside the original
set: {train.views: stored}
rows:
  - {name: views = 0, set: {shards.views: 0}}
  - {name: views = 1, set: {shards.views: 1}}
  - {name: views = 2, set: {shards.views: 2}}
  - {name: views = 4, set: {shards.views: 4}}
  - {name: views = 8, set: {shards.views: 8}}
  - {name: views = 16, set: {shards.views: 16}}
