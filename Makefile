PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: run lint quick test pytest docs gpu gpu-plain gpu-compiled gpu-tests

# The whole pipeline, on the settings in params.yaml: at first, the demo.
run: .venv/installed
	.venv/bin/dvc repro

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

quick: lint
	.venv/bin/pytest -q -n 2 --dist worksteal -m "not slow"

# Side by side, since the linters use only one core.
test: .venv/installed
	$(MAKE) -j 2 lint pytest

pytest: .venv/installed
	.venv/bin/pytest -q -n 2 --dist worksteal

# Rewrites the generated pages, then builds the manual in build/site.
docs: .venv/installed
	.venv/bin/python -m docs.generate
	.venv/bin/mkdocs build --strict

# It uses the active Python, so that a machine's own CUDA build of torch serves.
BENCH = $(PYTHON) -m stages.cli bench --random-weights

# In this order, and each whether or not the others fail. Compiling takes longer than all the rest.
gpu:
	$(MAKE) -k -j 1 gpu-plain gpu-compiled gpu-tests

gpu-plain:
	$(BENCH) --only evaluation training overhead
	$(BENCH) --only evaluation --preset tob-fast

gpu-compiled:
	$(BENCH) --only training --compile

gpu-tests:
	$(PYTHON) -m pytest -q tests/gpu

.venv/installed: pyproject.toml constraints.txt
	test -x .venv/bin/python || $(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --constraint constraints.txt --editable ".[test]"
	touch $@
