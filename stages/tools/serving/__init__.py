"""`tobvg serve`: a model behind an HTTP interface and a page."""
