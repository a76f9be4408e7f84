about: TransVG with DINOv2-B
extends: transvg-r50
model:
  image_size: 518
  vision_encoder: facebook/dinov2-base
  frozen_vision_layers: 0
  position_grid: 37
  tob: {r: 64, layers: [7, 8, 9, 10, 11, 12]}
train: {min_scale: 0.63}
