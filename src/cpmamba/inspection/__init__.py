"""Say what a file of CSI holds, what is wrong with it, and how far ahead it can be predicted."""

from cpmamba.inspection.result import Inspection
from cpmamba.inspection.run import inspect

__all__ = ["Inspection", "inspect"]
