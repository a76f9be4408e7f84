"""Augmentation that keeps each sentence true."""
