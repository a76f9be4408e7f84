about: VLTVG with ResNet-101
extends: vltvg-r50
departs:
  - Picture padding is masked, which the published VLTVG never does.
model: {vision_encoder: microsoft/resnet-101}
