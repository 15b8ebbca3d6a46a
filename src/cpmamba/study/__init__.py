"""The paper's whole study: simulate, train, score, time and report."""

from cpmamba.study.run import Study, reproduce
from cpmamba.study.scales import SCALES, Scale

__all__ = ["SCALES", "Scale", "Study", "reproduce"]
