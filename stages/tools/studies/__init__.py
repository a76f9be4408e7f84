"""Tables of experiments: what they hold, how they run, and their results."""
