"""Make measured CSI fit to forecast: remove the receiver's jumps, and leave out junk."""

from cpmamba.conditioning.findings import Conditioning
from cpmamba.conditioning.window import Conditioned, Conditioner

__all__ = ["Conditioned", "Conditioner", "Conditioning"]
