"""One module for each `tobvg` command."""
