about: TransVG with ResNet-101
extends: transvg-r50
model: {vision_encoder: microsoft/resnet-101}
