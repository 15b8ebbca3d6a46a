import csv
import math
from html.parser import HTMLParser

import pytest

from cpmamba.report import Chart, Report, Section, Table, write_report
from cpmamba.report.curves import add_legend, draw_curve, panels

NAMES = [
    "<script>alert(1)</script>",
    "=SUM(A1:A2)",
    " @x",
    r"_$\oops{$ 5% & #1",
    r"\input{x}",
    "[a]*",
    '../up,"and"',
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
    assert [row[0] for row in rows[1:7]] == ["'=SUM(A1:A2)", "' @x", *NAMES[3:]]
    assert rows[-1] == ["blank", "", "", "", ""]


def test_latex_holds_no_command_of_a_users(folder):
    source = (folder / "scores.tex").read_text(encoding="utf-8")
    assert r"\_\$\textbackslash{}oops\{\$ 5\% \& \#1 & $-$0.333" in source
    assert "\n{[}a{]}{*} &" in source and r"\input" not in source
