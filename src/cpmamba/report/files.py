"""Write a report's files."""

from pathlib import Path

from cpmamba.report.content import Chart, Report, Table
from cpmamba.report.latex import to_latex
from cpmamba.report.page import to_html
from cpmamba.report.spreadsheet import to_csv

PAGE = "report.html"


def write_report(report: Report, draft: Path) -> None:
    """Fill `draft`, a new folder from `atomic_output`, with the page, its figures and tables."""
    from matplotlib import rc_context  # slow to import, and most evaluations draw nothing

    draft.mkdir(exist_ok=True)
    pictures = {}
    for block in (block for section in report.sections for block in section.blocks):
        if isinstance(block, Table):
            (draft / f"{block.stem}.csv").write_text(to_csv(block), encoding="utf-8")
            (draft / f"{block.stem}.tex").write_text(to_latex(block), encoding="utf-8")
        elif isinstance(block, Chart):
            block.figure.savefig(picture := draft / f"{block.stem}.png", dpi=150)
            with rc_context({"pdf.fonttype": 42}):  # publishers refuse the default, Type 3
                block.figure.savefig(draft / f"{block.stem}.pdf")
            pictures[block.stem] = picture.read_bytes()
    (draft / PAGE).write_text(to_html(report, pictures), encoding="utf-8")
