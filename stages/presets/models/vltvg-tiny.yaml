about: a miniature of VLTVG, which downloads nothing
extends: tob-tiny
model:
  host: vltvg
  vision_encoder: scratch:resnet-tiny
  encoder_layers: 1
  position_grid: 8
  tob: {layers: [1]}
