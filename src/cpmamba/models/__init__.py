"""Learned models, one per file."""
