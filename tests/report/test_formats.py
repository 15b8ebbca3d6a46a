import csv
import math
import shutil
import subprocess
from html.parser import HTMLParser

import pytest

from cpmamba.report import Chart, Report, Section, Table, write_report
from cpmamba.report.curves import add_legend, draw_curve, panels
from cpmamba.report.latex import to_latex

NAMES = [
    "<script>alert(1)</script>",
    "=SUM(A1:A2)",
    " @x",
    r"_$\oops{$ 5% & #1",
    r"\input{x}",
    "[a]*",
    '../up,"and"',
    r"a_b & 50% #1 \x <i> $ ~ ^ é 模型",
]


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for key, value in attributes if key in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    names = [*NAMES, "two\nlines\udcff"]
    rows = [[name, (-1 / 3, -0.5, math.nan), 12_345] for name in names]
    table = Table("scores", NAMES[0], ["name", NAMES[1], "count"], [*rows, ["blank", None, None]])
    figure, (axes,) = panels()
    for index, name in enumerate(names):
        draw_curve(axes, name, [0, 1], [[1, 0, 2], [index, 0, math.inf]], index)
    add_legend(figure)
    section = Section(NAMES[0], [NAMES[0], table, Chart("curves", '"><b>', figure)])
    write_report(Report(NAMES[0], "", [section]), folder := tmp_path_factory.mktemp("report"))
    return folder


def test_every_block_has_its_files(folder):
    names = {"report.html", "scores.csv", "scores.tex", "curves.png", "curves.pdf"}
    assert {path.name for path in folder.iterdir()} == names


def test_the_page_loads_nothing_and_keeps_names_as_text(folder):
    page = Page((folder / "report.html").read_text(encoding="utf-8"))
    assert set(NAMES) <= set(page.texts) and "12,345" in page.texts
    assert not page.tags & {"script", "b", "link"}
    assert all(link.startswith(("#", "data:image/png")) for link in page.links)


def test_csv_holds_exact_numbers_and_no_formula(folder):
    with (folder / "scores.csv").open(encoding="utf-8") as file:
        headings, *rows = csv.reader(file, quoting=csv.QUOTE_NONNUMERIC)
    assert headings == ["name", *(f"'=SUM(A1:A2){end}" for end in ("", " low", " high")), "count"]
    assert rows[0] == [NAMES[0], -1 / 3, -0.5, "", 12_345]
    assert [row[0] for row in rows[1:8]] == ["'=SUM(A1:A2)", "' @x", *NAMES[3:]]
    assert rows[-1] == ["blank", "", "", "", ""]


def test_latex_holds_no_command_of_a_users(folder):
    source = (folder / "scores.tex").read_text(encoding="utf-8")
    assert r"\_\$\textbackslash{}oops\{\$ 5\% \& \#1 & " in source and "$-$0.333" in source
    assert "\n{[}a{]}{*} &" in source and r"\input" not in source


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdfLaTeX")
def test_latex_compiles_and_fits_the_page(folder, tmp_path):
    letters = "".join(map(chr, range(32, 0x400)))
    rows = [[letters[at : at + 8], *[(0.01, -0.02, 0.03)] * 11] for at in range(0, len(letters), 8)]
    huge = to_latex(Table("huge", NAMES[-1], [NAMES[-1]] * 12, rows))
    prose = to_latex(Table("prose", "Prose", ["claim"], [["many words " * 12]] * 30))
    assert huge.count("0.0100") == 11 * len(rows)
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{graphicx}\begin{document}"
        + "\\clearpage\n".join([(folder / "scores.tex").read_text(encoding="utf-8"), huge, prose])
        + r"\end{document}",
        encoding="utf-8",
    )
    command = ["pdflatex", "-draftmode", "-interaction=nonstopmode", "paper.tex"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
    assert b"Overfull" not in log and b"too large" not in log


def test_a_legend_tells_apart_letters_that_its_font_lacks():
    _, (axes,) = panels()
    draw_curve(axes, "é 模型", [0], [[1, 0, 2]], 0)
    assert axes.lines[0].get_label() == "é [U+6A21][U+578B]"


def test_pdf_figures_have_no_type_3_font(folder):
    assert b"/Type3" not in (folder / "curves.pdf").read_bytes()
