about: on top of VLTVG, the AttBalance appendix's second setting
loss:
  attbalance:
    enabled: true
    layers: 1
    map: probabilities
    until: 0.6666667
    then_last_box_only: true
