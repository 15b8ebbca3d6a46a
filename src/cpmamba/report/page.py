"""A report as one HTML page that loads nothing. The element tree escapes all text."""

from base64 import b64encode
from collections.abc import Mapping
from xml.etree.ElementTree import Element, SubElement, tostring

from cpmamba.report.content import Chart, Report, Table, cell_text, printable

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2330; background: white;
       max-width: 68rem; margin: 2rem auto; padding: 0 1rem; }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #d5dae2; }
nav a { margin-right: 1rem; color: #1b5fb4; display: inline-block; }
figure { margin: 1.4rem 0; }
figure div { overflow-x: auto; }
figcaption { font-weight: 600; margin-bottom: 0.3rem; }
figure p, small { color: #5a6474; font-size: 0.82rem; }
figure p { margin: 0.3rem 0; }
img { max-width: 100%; max-height: 26rem; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: 0.9rem; }
th, td { padding: 0.25rem 0.7rem; text-align: left; vertical-align: top; }
th { border-bottom: 2px solid #9aa3b2; vertical-align: bottom; }
tbody tr:nth-child(even) { background: #f3f5f8; }
td:first-child { min-width: 8rem; }
td.prose { min-width: 13rem; }
.number { text-align: right; }
td.number { white-space: nowrap; }
small { display: block; white-space: normal; }
@media (max-width: 40rem) { img { max-width: none; height: 13rem; } }
"""


def to_html(report: Report, pictures: Mapping[str, bytes]) -> str:
    """Return the page. `pictures` holds each chart's PNG, by its stem."""
    page = Element("html", lang="en")
    head, body = SubElement(page, "head"), SubElement(page, "body")
    SubElement(head, "meta", charset="utf-8")
    SubElement(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    SubElement(head, "meta", {"http-equiv": "Content-Security-Policy", "content": _POLICY})
    SubElement(head, "style").text = _STYLE
    _add(head, "title", report.title)
    _add(body, "h1", report.title)
    _add(body, "p", report.summary)
    contents = SubElement(body, "nav")
    for number, section in enumerate(report.sections, 1):
        _add(contents, "a", section.title).set("href", f"#section-{number}")
        _add(body, "h2", section.title).set("id", f"section-{number}")
        for block in section.blocks:
            if isinstance(block, str):
                _add(body, "p", block)
            else:
                _add_figure(body, block, pictures)
    return f"<!DOCTYPE html>\n{tostring(page, encoding='unicode', method='html')}\n"


def _add_figure(body: Element, block: Table | Chart, pictures: Mapping[str, bytes]) -> None:
    figure = SubElement(body, "figure", id=block.stem)
    _add(figure, "figcaption", block.title)
    if isinstance(block, Chart):
        source = f"data:image/png;base64,{b64encode(pictures[block.stem]).decode()}"
        SubElement(SubElement(figure, "div"), "img", src=source, alt=printable(block.title))
    elif block.rows:
        _add_table(figure, block)
    else:
        _add(figure, "div", "None.")
    if block.note:
        _add(figure, "p", block.note)


def _add_table(figure: Element, table: Table) -> None:
    element = SubElement(SubElement(figure, "div"), "table")
    kinds = [
        "number" if numeric else "prose" if wraps else None
        for numeric, wraps in zip(table.numeric, table.wraps, strict=True)
    ]
    for part, tag, rows in (("thead", "th", [table.headings]), ("tbody", "td", table.rows)):
        group = SubElement(element, part)
        for row in rows:
            line = SubElement(group, "tr")
            for cell, kind in zip(row, kinds, strict=True):
                value, interval = cell_text(cell)
                field = _add(line, tag, value)
                if kind:
                    field.set("class", kind)
                if interval:
                    _add(field, "small", interval)


def _add(parent: Element, tag: str, text: str) -> Element:
    child = SubElement(parent, tag)
    child.text = printable(text)
    return child
