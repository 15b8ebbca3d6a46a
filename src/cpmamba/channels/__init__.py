"""Simulated channels: presets, 3GPP TR 38.901 paths from Sionna, and their CSI."""

from cpmamba.channels.scenario import PRESETS, SPLITS, Scenario
from cpmamba.channels.simulation import simulate

__all__ = ["PRESETS", "SPLITS", "Scenario", "simulate"]
