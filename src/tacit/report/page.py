"""One self-contained HTML page of text, tables and charts. All text that goes in stays text."""

import contextlib
import html
import json
import string
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tacit.core import storage
from tacit.core.storage import PathLike
from tacit.report.charts import Chart


class Page:
    def __init__(self, title: str, subtitle: str = "") -> None:
        self._title = title
        self._body = [_tag("h1", title), _tag("p", subtitle, "subtitle")]
        self._figures: list[dict[str, Any]] = []
        self._scripts: list[str] = []

    def heading(self, text: str) -> None:
        self._body.append(_tag("h2", text))

    def text(self, text: str) -> None:
        self._body.append(_tag("p", text))

    def lead(self, text: str) -> None:
        self._body.append(_tag("p", text, "lead"))

    def warning(self, text: str) -> None:
        self._body.append(_tag("p", text, "warning"))

    def code(self, text: str) -> None:
        self._body.append(_tag("pre", text))

    def headline(self, figures: Iterable[tuple[str, str]]) -> None:
        """A row of large figures, each under its label."""
        cards = (f"<div>{_tag('span', label)}{_tag('b', value)}</div>" for label, value in figures)
        self._body.append(f'<div class="headline">{"".join(cards)}</div>')

    def table(self, rows: Iterable[Sequence[Any]], header: Sequence[str] = ()) -> None:
        self._body.append(table(rows, header))

    @contextlib.contextmanager
    def folded(self, summary: str) -> Iterator[None]:
        """What is added within the block shows when the reader clicks on `summary`."""
        self._body.append(f"<details>{_tag('summary', summary)}")
        yield
        self._body.append("</details>")

    def charts(self, *charts: Chart) -> None:
        """One chart at full width, or several in a grid."""
        cells = []
        for chart in charts:
            height = chart.figure["layout"].get("height")
            size = f' style="height: {height:d}px"' if height else ""
            plot = f'<div class="plot" id="plot-{len(self._figures)}"{size}></div>'
            title, caption = _tag("h3", chart.title), _tag("figcaption", chart.caption)
            cells.append(f"<figure>{title}{plot}{caption}</figure>")
            self._figures.append(chart.figure)
        style = "grid" if len(cells) > 1 else "wide"
        self._body.append(f'<div class="{style}">{"".join(cells)}</div>')

    def widget(self, package: str, name: str, data: Any) -> None:
        """A part that the package's `name.js` fills in. It is given `root` and `data`."""
        self._body.append(f'<div id="{name}"></div>')
        code = storage.resource(package, f"{name}.js")
        given = f'document.getElementById("{name}"), {_json(data)}'
        self._scripts.append(f"<script>((root, data) => {{\n{code}}})({given});</script>")

    def write(self, path: PathLike) -> None:
        drawn = self._figures or self._scripts
        text = string.Template(storage.resource("tacit.report", "page.html")).substitute(
            version=storage.FORMAT_VERSION,
            title=html.escape(self._title),
            body="\n".join(self._body),
            plotly=storage.resource("plotly", "package_data/plotly.min.js") if drawn else "",
            figures=_json(self._figures),
            scripts="\n".join(self._scripts),
        )
        # A file's name that isn't in UTF-8 has characters that no page can hold.
        storage.write_text(path, text.encode(errors="replace").decode())


def table(rows: Iterable[Sequence[Any]], header: Sequence[str] = ()) -> str:
    lines = ["".join(_tag("th", name) for name in header)]
    lines += ["".join(_tag("td", cell) for cell in row) for row in rows]
    return f"<table>{''.join(f'<tr>{line}</tr>' for line in lines if line)}</table>"


def _json(value: Any) -> str:
    """As JavaScript that can't end its script element."""
    return json.dumps(value, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c")


def _tag(name: str, text: Any, style: str = "") -> str:
    attribute = f' class="{style}"' if style else ""
    return f"<{name}{attribute}>{html.escape(str(text))}</{name}>"
