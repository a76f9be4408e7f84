"""Where data comes from. Each module here is a `data.source`, and its helpers lie in folders."""
