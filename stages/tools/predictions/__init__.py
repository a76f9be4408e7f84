"""The answers of `tobvg predict`, and the files that `tobvg score` reads."""
