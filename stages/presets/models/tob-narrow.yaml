about: tob-attbalance with every layer and next to no arithmetic, to time a step's overhead
extends: tob-attbalance
size: tiny
model:
  image_size: 84
  vision_encoder: scratch:dinov2-narrow
  text_encoder: scratch:bert-narrow
  width: 16
  heads: 2
  feedforward: 16
  tob: {r: 2, width: 16}
train: {batch_size: 4}
