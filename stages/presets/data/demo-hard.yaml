about: the demo with a fifth of the training scenes, for studies
extends: demo
data: {annotations: pipeline/sources/demo-hard.yaml, images: pipeline/sources/demo-hard.yaml}
