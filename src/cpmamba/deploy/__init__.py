"""Export to ONNX."""

from cpmamba.deploy.exporter import export

__all__ = ["export"]
