"""Train a network, or fine-tune one."""

from cpmamba.training.recipe import Recipe
from cpmamba.training.start import train

__all__ = ["Recipe", "train"]
