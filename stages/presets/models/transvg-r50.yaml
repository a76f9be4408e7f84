about: TransVG with ResNet-50
extends: baseline
model:
  host: transvg
  image_size: 640
  vision_encoder: microsoft/resnet-50
  max_text_tokens: 20
  frozen_vision_layers: 1
  tob: {r: 19, layers: [1, 2, 3, 4, 5, 6]}
loss:
  l1: 1.0
  giou: 1.0
  attbalance: {layers: 4, until: 0.6666667}
train: {batch_size: 64, clip: 0.0, min_scale: 0.7}
by_dataset:
  refcoco+:
    train: {epochs: 180}
    loss: {attbalance: {until: 0.3333333}}  # still 60 epochs
  refcocog: {model: {max_text_tokens: 40}}
  refcocog-google: {model: {max_text_tokens: 40}}
