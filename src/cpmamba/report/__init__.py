"""Write findings as one HTML page, with figures as PDF and PNG and tables as CSV and LaTeX."""

from cpmamba.report.content import Cell, Chart, Report, Section, Table
from cpmamba.report.files import write_report

__all__ = ["Cell", "Chart", "Report", "Section", "Table", "write_report"]
