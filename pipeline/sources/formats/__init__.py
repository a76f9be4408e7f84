"""The label formats of the source `custom`, one in each module; see docs/data.md."""
