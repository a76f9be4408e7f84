about: a miniature of CLIP-VG, which downloads nothing
extends: tob-tiny
model:
  host: clipvg
  vision_encoder: scratch:clip-vision-tiny
  text_encoder: scratch:clip-text-tiny
  position_grid: 8
  tob: {layers: [3]}
loss: {attbalance: {layers: 2}}
