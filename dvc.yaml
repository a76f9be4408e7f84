stages:
  train:
    deps: [model]
