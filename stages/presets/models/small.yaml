about: frozen DINOv2-S and MiniLM at 224 px, with both methods; trains on a laptop's CPU
extends: tob-attbalance
model:
  image_size: 224
  vision_encoder: facebook/dinov2-small
  text_encoder: sentence-transformers/all-MiniLM-L6-v2
  frozen_vision_layers: 12
  frozen_text: true
  fusion_layers: 2
  feedforward: 512
  stages: 3
  box_prior: attention
  tob: {r: 24, layers: [12]}
loss: {attbalance: {layers: 3}}
train:
  epochs: 36
  lr: 5.0e-4
  weight_decay: 0.05
  warmup: 0.05
  lr_drop: 0.75
  clip: 1.0
  min_scale: 1.0
  validate_every: 6
  cache_frozen: true
