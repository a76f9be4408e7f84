about: a miniature of SimVG, which downloads nothing
extends: tob-tiny
model:
  host: simvg
  vision_encoder: scratch:beit3-tiny
  text_encoder: scratch:words
  position_grid: 8
  distillation: true
  tob: {layers: [2]}
