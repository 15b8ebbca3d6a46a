"""Building blocks of the learned models."""
