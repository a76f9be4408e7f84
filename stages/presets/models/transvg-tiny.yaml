about: a miniature of TransVG, which downloads nothing
extends: tob-tiny
model:
  host: transvg
  vision_encoder: scratch:resnet-tiny
  encoder_layers: 1
  position_grid: 8
  tob: {layers: [1]}
loss: {attbalance: {layers: 2}}
