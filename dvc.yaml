# Each stage lists exactly the code that it imports; a test holds this.
#
# `accelerate launch` sets OMP_NUM_THREADS to 1 where you have not, so TOBVG_THREADS carries your
# own value past it. The short spin keeps runs that share cores from stalling each other.
stages:
  download_refs:
    cmd: python -m stages.download_refs
    deps:
      - ${data.annotations}
      # Code
      - pipeline/__init__.py
      - pipeline/atomic.py
      - pipeline/demo/__init__.py
      - pipeline/demo/annotations.py
      - pipeline/demo/phrases.py
      - pipeline/demo/scenes.py
      - pipeline/descriptions.py
      - pipeline/errors.py
      - pipeline/files.py
      - pipeline/problems.py
      - pipeline/progress.py
      - pipeline/records.py
      - pipeline/refs
      - pipeline/transfer
      - stages/__init__.py
      - stages/download_refs.py
      - stages/errors.py
      - stages/settings
    params:
      - data
    outs:
      - data/refs

  index:
    cmd: python -m stages.index
    deps:
      - data/refs
      - ${data.images}
      # Code
      - pipeline/__init__.py
      - pipeline/atomic.py
      - pipeline/errors.py
      - pipeline/files.py
      - pipeline/index
      - pipeline/parallel.py
      - pipeline/pictures.py
      - pipeline/problems.py
      - pipeline/progress.py
      - pipeline/records.py
      - pipeline/refs/__init__.py
      - pipeline/refs/layout.py
      - stages/__init__.py
      - stages/errors.py
      - stages/index.py
      - stages/settings/__init__.py
      - stages/settings/data.py
      - stages/settings/reading.py
    params:
      - data
    outs:
      - data/index

  download_coco:
    cmd: python -m stages.download_coco
    deps:
      - data/index
      - ${data.images}
      # Code
      - pipeline/__init__.py
      - pipeline/atomic.py
      - pipeline/demo/__init__.py
      - pipeline/demo/render.py
      - pipeline/demo/scenes.py
      - pipeline/descriptions.py
      - pipeline/errors.py
      - pipeline/files.py
      - pipeline/index/__init__.py
      - pipeline/index/table.py
      - pipeline/parallel.py
      - pipeline/photos
      - pipeline/pictures.py
      - pipeline/problems.py
      - pipeline/progress.py
      - pipeline/records.py
      - pipeline/transfer
      - stages/__init__.py
      - stages/download_coco.py
      - stages/errors.py
      - stages/settings/__init__.py
      - stages/settings/data.py
      - stages/settings/reading.py
    params:
      - data.source
      - data.seed
    outs:
      - data/images

  shard:
    cmd: python -m stages.shard
    deps:
      - data/index
      - data/images
      # Code
      - pipeline/__init__.py
      - pipeline/atomic.py
      - pipeline/augment
      - pipeline/errors.py
      - pipeline/files.py
      - pipeline/index/__init__.py
      - pipeline/index/table.py
      - pipeline/photos/__init__.py
      - pipeline/photos/store.py
      - pipeline/pictures.py
      - pipeline/progress.py
      - pipeline/records.py
      - pipeline/shards/__init__.py
      - pipeline/shards/build.py
      - pipeline/shards/card.py
      - pipeline/shards/files.py
      - pipeline/shards/manifest.py
      - pipeline/shards/plan.py
      - pipeline/shards/write.py
      - stages/__init__.py
      - stages/errors.py
      - stages/settings/__init__.py
      - stages/settings/data.py
      - stages/settings/reading.py
      - stages/shard.py
    params:
      - data.source
      - shards
    outs:
      - data/shards

  train:
    cmd: env TOBVG_THREADS=$OMP_NUM_THREADS GOMP_SPINCOUNT=2000 accelerate launch --quiet -m stages.train
    deps:
      - data/shards
      - ${train.init_from}
      - ${model.vision_weights}
      # Code
      - model/__init__.py
      - model/attbalance.py
      - model/blurring.py
      - model/boxes.py
      - model/config.py
      - model/coverage.py
      - model/cpu_linear.py
      - model/encoders.py
      - model/errors.py
      - model/grounder.py
      - model/host.py
      - model/hosts
      - model/inference.py
      - model/inputs.py
      - model/momentum.py
      - model/objective.py
      - model/parts
      - model/pictures.py
      - model/precision.py
      - model/preprocessing.py
      - model/rivals.py
      - model/scratch
      - model/storage.py
      - model/tensors.py
      - model/token_blurring.py
      - model/vocabularies.py
      - model/weights.py
      - pipeline/__init__.py
      - pipeline/atomic.py
      - pipeline/augment
      - pipeline/errors.py
      - pipeline/files.py
      - pipeline/progress.py
      - pipeline/shards/__init__.py
      - pipeline/shards/catalog.py
      - pipeline/shards/expressions.py
      - pipeline/shards/files.py
      - pipeline/shards/manifest.py
      - pipeline/shards/stream.py
      - stages/__init__.py
      - stages/errors.py
      - stages/loader.py
      - stages/paths.py
      - stages/processes.py
      - stages/scoring/__init__.py
      - stages/scoring/lines.py
      - stages/scoring/metrics.py
      - stages/scoring/predicting.py
      - stages/scoring/seen.py
      - stages/settings
      - stages/train.py
      - stages/training
    params:
      - model
      - loss
      - train
    outs:
      - results/model
      - results/curves

  evaluate:
    cmd: env TOBVG_THREADS=$OMP_NUM_THREADS GOMP_SPINCOUNT=2000 accelerate launch --quiet -m stages.evaluate
    deps:
      - data/shards
      - results/model
      # Code
      - model/__init__.py
      - model/attbalance.py
      - model/blurring.py
      - model/boxes.py
      - model/config.py
      - model/coverage.py
      - model/cpu_linear.py
      - model/encoders.py
      - model/errors.py
      - model/grounder.py
      - model/host.py
      - model/hosts
      - model/inference.py
      - model/inputs.py
      - model/parts
      - model/pictures.py
      - model/precision.py
      - model/preprocessing.py
      - model/rivals.py
      - model/scratch
      - model/storage.py
      - model/tensors.py
      - model/token_blurring.py
      - model/vocabularies.py
      - model/weights.py
      - pipeline/__init__.py
      - pipeline/atomic.py
      - pipeline/errors.py
      - pipeline/progress.py
      - pipeline/shards/__init__.py
      - pipeline/shards/catalog.py
      - pipeline/shards/expressions.py
      - pipeline/shards/files.py
      - pipeline/shards/manifest.py
      - pipeline/shards/stream.py
      - stages/__init__.py
      - stages/errors.py
      - stages/evaluate.py
      - stages/loader.py
      - stages/paths.py
      - stages/processes.py
      - stages/scoring
      - stages/settings
    params:
      - evaluate
    outs:
      - results/predictions
    metrics:
      - results/metrics.json

  report:
    cmd: python -m stages.report
    deps:
      - data/shards
      - results/model
      - results/metrics.json
      - results/predictions
      - stages/presets/models
      - stages/presets/modifiers
      # Code
      - model/__init__.py
      - model/attbalance.py
      - model/blurring.py
      - model/boxes.py
      - model/config.py
      - model/coverage.py
      - model/cpu_linear.py
      - model/encoders.py
      - model/errors.py
      - model/explain.py
      - model/grounder.py
      - model/host.py
      - model/hosts
      - model/inference.py
      - model/inputs.py
      - model/parts
      - model/pictures.py
      - model/precision.py
      - model/preprocessing.py
      - model/rivals.py
      - model/scratch
      - model/storage.py
      - model/tensors.py
      - model/token_blurring.py
      - model/vocabularies.py
      - model/weights.py
      - pipeline/__init__.py
      - pipeline/atomic.py
      - pipeline/errors.py
      - pipeline/progress.py
      - pipeline/shards/__init__.py
      - pipeline/shards/catalog.py
      - pipeline/shards/files.py
      - pipeline/shards/manifest.py
      - stages/__init__.py
      - stages/errors.py
      - stages/paths.py
      - stages/presets/__init__.py
      - stages/presets/library.py
      - stages/report.py
      - stages/reporting
      - stages/scoring/__init__.py
      - stages/scoring/lines.py
      - stages/scoring/metrics.py
      - stages/settings
    params:
      - evaluate
    outs:
      - results/report
    plots:
      - results/plots/accuracy: {x: threshold, y: accuracy}
      - results/plots/rho: {x: layer, y: rho}
      - results/plots/attention-histogram: {x: attention, y: per_cent}
      - results/plots/attention-by-box-ratio: {x: box_ratio, y: attention}

plots:
  - results/curves/plots/metrics:
      x: step
