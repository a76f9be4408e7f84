# `train.init_from` and `model.vision_weights` name this file for "none".
