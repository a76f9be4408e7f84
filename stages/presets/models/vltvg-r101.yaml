about: VLTVG with ResNet-101
extends: vltvg-r50
model: {vision_encoder: microsoft/resnet-101}
