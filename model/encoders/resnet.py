from ..config import ModelConfig
from ..shared import Count


class Settings(ModelConfig):
    encoder_layers: Count = 6
