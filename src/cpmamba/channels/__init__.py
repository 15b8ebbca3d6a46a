"""Simulated channels: presets, 3GPP TR 38.901 paths from Sionna, and their CSI."""
