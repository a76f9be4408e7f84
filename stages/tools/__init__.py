"""The command line, and what only it uses. No stage depends on it."""
