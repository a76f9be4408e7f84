# The demo with few training scenes, so that a model can overfit and a study does not saturate.
format: 1
kind: demo
scenes: {train: 400, val: 200, test: 200}
picture_size: 128
object_size: [0.18, 0.40]
expressions_per_scene: 5
mix: {attribute: 0.55, position: 0.33, relation: 0.12}
