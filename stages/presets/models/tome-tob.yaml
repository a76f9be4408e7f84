about: Token Merging in layers 1 to 6, then Token Blurring
extends: tob
model:
  tob: {r: 96}
  rival: {method: tome, r: 96, layers: [1, 2, 3, 4, 5, 6]}
