"""Shards as a contact sheet, and in the formats of other tools."""
