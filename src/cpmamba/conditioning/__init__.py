"""Per-frame jumps of phase, timing and gain."""
