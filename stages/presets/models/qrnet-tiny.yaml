about: a miniature of QRNet, which downloads nothing
extends: tob-tiny
model:
  host: qrnet
  vision_encoder: scratch:swin-mini
  position_grid: 8
  tob: {layers: [1]}
loss: {attbalance: {layers: 2}}
