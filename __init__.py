"""Visual grounding: `tobvg.pipeline` reads the shards and `tobvg.model` finds the box."""
