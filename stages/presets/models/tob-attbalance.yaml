about: DINOv2-B and BERT-B at 518 px, with both methods
shards: {crop: null, flip: null, jitter: 0.8, blur: 0.0}
model:
  host: tob
  image_size: 518
  vision_encoder: facebook/dinov2-base
  vision_weights: stages/untrained.yaml
  text_encoder: google-bert/bert-base-uncased
  max_text_tokens: 40
  padding: drop
  frozen_vision_layers: 0
  frozen_text: false
  fusion_layers: 3
  decoder: paper
  width: 256
  heads: 8
  feedforward: 2048
  stages: 6
  dropout: 0.1
  box_prior: none
  encoder_layers: 6
  position_grid: 20
  distillation: false
  rival: {method: none, r: 0, layers: []}
  tob:
    enabled: true
    r: 64
    alpha: 0.3
    layers: [7, 8, 9, 10, 11, 12]
    pooling: average
    gate: normalised
    width: 256
loss:
  l1: 5.0
  giou: 2.0
  smooth_l1_beta: 0.0
  attbalance:
    enabled: true
    weight: 1.0
    rac: true
    mrc: true
    rho: true
    dat: true
    layers: 6
    momentum: 0.9
    until: 1.0
    map: logits
    then_last_box_only: false
train:
  epochs: 90
  batch_size: 32
  expressions_per_image: 1
  lr: 1.0e-4
  lr_pretrained: 1.0e-5
  weight_decay: 1.0e-4
  betas: [0.9, 0.999]
  epsilon: 1.0e-8
  amsgrad: false
  schedule: step
  warmup: 0.0
  lr_drop: 0.6666667  # after epoch 60
  freeze_until: 0.0
  clip: 0.1  # the paper is silent; this is VLTVG's, whose decoder it uses
  views: stored
  min_scale: 0.63  # 518 px less six steps of 32
  validate_every: 1
  cache_frozen: false
