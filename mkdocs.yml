site_name: tobvg
site_dir: build/site
theme: {name: mkdocs, highlightjs: false}  # highlighting would load a script from another site
exclude_docs: |
  *.py
  __pycache__/
validation: {omitted_files: warn, unrecognized_links: warn, anchors: warn}
nav:
  - Home: README.md
  - Tutorial: tutorial/first-run.md
  - Guides:
      - guides/reproduce-the-papers.md
      - guides/run-experiments.md
      - guides/your-own-data.md
      - guides/stream-and-mix.md
      - guides/reuse-the-shards.md
      - guides/other-models.md
      - guides/use-a-model.md
      - guides/serve-and-export.md
      - guides/the-hub.md
      - guides/long-runs.md
      - guides/large-data-sets.md
      - guides/methods-in-your-model.md
      - guides/workspaces.md
  - Reference:
      - Settings: reference/settings.md
      - reference/presets.md
      - Commands: reference/commands.md
      - reference/studies.md
      - reference/benchmarks.md
      - reference/labels.md
      - reference/classes.md
      - reference/splits.md
      - reference/shards.md
      - reference/outputs.md
      - reference/methods.md
      - reference/hosts.md
      - reference/glossary.md
  - results.md
  - Contributing:
      - contributing/architecture.md
      - contributing/extending.md
