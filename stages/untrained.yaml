# `train.init_from` names this file when no saved model is used: a DVC dependency cannot be null.
