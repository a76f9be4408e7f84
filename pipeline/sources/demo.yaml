# The demo: scenes of coloured shapes, generated from data.seed.
format: 1
kind: demo
scenes: {train: 2000, val: 100, test: 200}
picture_size: 128            # the long side, in pixels
object_size: [0.18, 0.40]    # as a share of the long side
expressions_per_scene: 5
# Weights of each draw, among the kinds of phrase that a scene admits.
mix: {attribute: 0.55, position: 0.33, relation: 0.12}
