about: the ToB paper's baseline with Token Expansion before layer 7
extends: baseline
model:
  rival: {method: toe, r: 384, layers: [6]}  # leaves 985 tokens, as ToB does
