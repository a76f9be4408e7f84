"""`tobvg upgrade`: merges the installed code into a workspace."""
