about: the ToB paper's model, without AttBalance
extends: tob-attbalance
loss: {attbalance: {enabled: false}}
