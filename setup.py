"""Lists every folder as a package under `tobvg`, which pyproject.toml cannot do by pattern."""

from setuptools import find_namespace_packages, setup

folders = find_namespace_packages(include=["model*", "pipeline*", "stages*"])
setup(packages=["tobvg", *(f"tobvg.{folder}" for folder in folders)])
