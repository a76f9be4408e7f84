"""Lists every folder as a package under `tobvg`, which pyproject.toml cannot do by pattern."""

from setuptools import find_namespace_packages, setup

folders = find_namespace_packages(include=["model*", "pipeline*", "stages*"])
# Named, so that the wheel leaves this file out.
setup(script_name="setup.py", packages=["tobvg", *(f"tobvg.{folder}" for folder in folders)])
