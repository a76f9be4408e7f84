about: on top of SimVG, the fine-tuning; set train.init_from
model: {image_size: 640, distillation: true}
train: {epochs: 10, lr: 2.0e-4, lr_pretrained: 2.0e-5}
