about: the ToB paper's baseline, with neither method
extends: tob
model: {tob: {enabled: false}}
