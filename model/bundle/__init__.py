"""Runs an exported model without torch. A bundle holds a copy, with all that it imports."""
