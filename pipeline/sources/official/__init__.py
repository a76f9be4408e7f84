"""The official RefCOCO layout, which the sources refer, hub and demo share."""
