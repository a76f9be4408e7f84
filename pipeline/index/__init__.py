"""One validated table of expressions."""
