about: on top of SimVG and mixed data, the decoder-only pre-training
model: {image_size: 512, distillation: false}
