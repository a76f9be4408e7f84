# `train.init_from` and `model.vision_weights` name this file for "none": a DVC dependency cannot be null.
