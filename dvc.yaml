# Stages name folders of code, so a new module needs no line here; a test holds that their imports
# are covered. The two checks run first, because DVC deletes a stage's outputs before it runs.
# They link the files that params.yaml names into .derived/inputs, where DVC watches them.
stages:
  check_data:
    cmd: python -m stages.check_data
    deps: [pipeline, stages/common, stages/check_data.py]
    params: [data, shards]
    outs:
      - .derived/inputs/annotations: &link {cache: false, persist: true}
      - .derived/inputs/images: *link
      - .derived/inputs/shards: *link
      - .derived/inputs/data-probe: *link

  check_model:
    cmd: python -m stages.check_model
    deps:
      - .derived/inputs/annotations
      - .derived/inputs/shards
      - model
      - pipeline
      - stages/common
      - stages/settings
      - stages/runtime
      - stages/scoring
      - stages/training
      - stages/check_model.py
    params: [data, shards, model, loss, train, evaluate, run]
    outs:
      - .derived/inputs/init_from: *link
      - .derived/inputs/vision_weights: *link
      - .derived/inputs/vision_encoder: *link
      - .derived/inputs/text_encoder: *link
      - .derived/inputs/model-probe: *link

  download_refs:
    cmd: python -m stages.download_refs
    deps:
      - .derived/inputs/annotations
      - pipeline/common
      - pipeline/transfer
      - pipeline/sources
      - pipeline/index
      - pipeline/photos
      - stages/common
      - stages/download_refs.py
    params: [data]
    outs: [.derived/refs]

  index:
    cmd: python -m stages.index
    deps:
      - .derived/refs
      - .derived/inputs/images
      - pipeline/common
      - pipeline/transfer
      - pipeline/sources
      - pipeline/index
      - pipeline/photos
      - stages/common
      - stages/index.py
    params: [data, shards.masks]
    outs: [.derived/index]

  download_coco:
    cmd: python -m stages.download_coco
    deps:
      - .derived/refs
      - .derived/index
      - .derived/inputs/images
      - pipeline/common
      - pipeline/transfer
      - pipeline/sources
      - pipeline/index
      - pipeline/photos
      - stages/common
      - stages/download_coco.py
    params: [data]
    outs: [.derived/photos]

  shard:
    cmd: python -m stages.shard
    deps:
      - .derived/inputs/shards
      - .derived/index
      - .derived/photos
      - pipeline/common
      - pipeline/index
      - pipeline/photos
      - pipeline/augment
      - pipeline/shards
      - stages/common
      - stages/shard.py
    params: [shards]
    outs:
      - data/shards: {persist: true}  # data.shards may name it, and a rebuild keeps what it can
    metrics: [.derived/shard-counts.json]

  train:
    cmd: python -m stages.runtime.launch stages.train
    deps:
      - .derived/inputs/init_from
      - .derived/inputs/vision_weights
      - .derived/inputs/vision_encoder
      - .derived/inputs/text_encoder
      - .derived/inputs/shards
      - data/shards
      - model
      - pipeline/common
      - pipeline/augment
      - pipeline/shards
      - stages/common
      - stages/settings
      - stages/runtime
      - stages/scoring
      - stages/training
      - stages/train.py
    params: [model, loss, train]
    outs: [results/model, results/curves, results/training-predictions.jsonl]

  evaluate:
    cmd: python -m stages.runtime.launch stages.evaluate
    deps: [results/model, .derived/inputs/shards, data/shards, model, model/explain.py,
           pipeline/common, pipeline/augment, pipeline/shards, stages/common, stages/settings,
           stages/runtime, stages/scoring, stages/evaluate.py]
    params: [evaluate]
    outs: [results/predictions, .derived/examples.npz]
    metrics: [results/metrics.json]

  report:
    cmd: python -m stages.report
    deps: [results/model, results/curves, results/metrics.json, results/predictions,
           results/training-predictions.jsonl, .derived/examples.npz, .derived/inputs/shards,
           data/shards, model, pipeline/common, pipeline/augment, pipeline/shards, stages/common,
           stages/settings, stages/presets, stages/scoring, stages/reporting, stages/report.py]
    params: [evaluate]
    outs: [results/report]
    plots:
      - results/plots/accuracy: {x: threshold, y: accuracy}
      - results/plots/rho: {x: layer, y: rho}
      - results/plots/attention-histogram: {x: attention, y: per_cent}
      - results/plots/attention-by-box-ratio: {x: box_ratio, y: attention}

plots:
  - results/curves/plots/metrics: {x: step}
