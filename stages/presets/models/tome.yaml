about: the ToB paper's baseline with Token Merging in layers 7 to 12
extends: baseline
model:
  rival: {method: tome, r: 64, layers: [7, 8, 9, 10, 11, 12]}
