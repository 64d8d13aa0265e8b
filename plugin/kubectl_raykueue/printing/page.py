"""A page is one HTML file with its charts in it. It loads nothing, and runs no script."""

import base64
from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape
from importlib.resources import files
from typing import NamedTuple

import pygal

from kubectl_raykueue.printing.terminal import print_log
from raykueue.history.spans import SLICES
from raykueue.text import printable

_MOST_CHARTS = 24
_LONGEST_LABEL = 30
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
LOOK = files("kubectl_raykueue.printing") / "look.css"
# Each shows on white and on black.
_COLOURS = ("#3b7ddd", "#d9730d", "#1f9d74", "#9a63d8", "#b39400", "#808a99")
_IN_THE_DARK = (
    "inline:@media (prefers-color-scheme: dark) {"
    " text { fill: #a3adbd !important } .guide.line, .axis .line { stroke: #2c3442 !important } }"
)
_LINES = "inline:.series .line { stroke-width: 1.5 !important; fill-opacity: 0.25 !important }"
_CHART = {
    "width": 420,
    "js": (),
    "css": (*pygal.Config.css.value, _IN_THE_DARK, _LINES),
    "no_prefix": True,
    "margin": 8,
    "legend_at_bottom": True,
    "legend_at_bottom_columns": 2,
    "truncate_legend": _LONGEST_LABEL,
    "truncate_label": _LONGEST_LABEL,
    "max_scale": 5,
    "style": pygal.style.Style(
        background="transparent",
        plot_background="transparent",
        foreground="#586274",
        foreground_strong="#586274",
        foreground_subtle="#c9cfd9",
        opacity=0.85,
        colors=_COLOURS,
        guide_stroke_color="#e3e7ed",
        major_guide_stroke_color="#e3e7ed",
        guide_stroke_dasharray="none",
        major_guide_stroke_dasharray="none",
        font_family="system-ui, sans-serif",
        label_font_size=12,
        major_label_font_size=12,
        legend_font_size=12,
        title_font_size=12,
    ),
}


def _text(text: str) -> str:
    return escape(printable(text))


class Charts(NamedTuple):
    title: str
    # The address of each image, by its caption.
    images: dict[str, str]


class Page:
    def __init__(self, title: str, sentences: Iterable[str]) -> None:
        self.charts: list[Charts] = []
        self._parts = [
            '<!doctype html><html lang="en"><meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{_text(title)}</title><style>{LOOK.read_text()}</style>",
            f'<main class="report"><h1>{_text(title)}</h1>',
            *(f"<p>{_text(sentence)}</p>" for sentence in sentences),
        ]

    def add_table(
        self,
        headers: Sequence[str],
        rows: Iterable[Sequence[str]],
        legend: str,
        named: int = 0,
    ) -> None:
        """Add a table whose columns up to the index `named` hold names, and the rest figures."""

        def row_of(tag: str, cells: Sequence[str]) -> str:
            kinds = ["name" if index <= named else "figure" for index in range(len(cells))]
            pairs = zip(kinds, cells, strict=True)
            return "".join(f'<{tag} class="{kind}">{_text(cell)}</{tag}>' for kind, cell in pairs)

        self._parts.append(f'<div class="table card"><table><tr>{row_of("th", headers)}</tr>')
        self._parts += (f"<tr>{row_of('td', row)}</tr>" for row in rows)
        self._parts.append(f"</table></div><p><small>{_text(legend)}</small></p>")

    def add_section(self, title: str, sentences: Iterable[str], commands: Iterable[str]) -> None:
        self._parts.append(f"<h3>{_text(title)}</h3>")
        self._parts += (f"<p>{_text(sentence)}</p>" for sentence in sentences)
        self._parts += (f"<p><code>{_text(command)}</code></p>" for command in commands)

    def add_curves(
        self,
        title: str,
        teams: Mapping[str, Mapping[str, Sequence[float]]],
        quotas: Mapping[str, float | None],
        time_at: Callable[[int], str],
    ) -> None:
        """Add a chart for each team. A curve has one value for each slice of time."""
        ticks = [SLICES * eighths // 8 for eighths in (1, 4, 7)]
        labels = [{"value": tick, "label": time_at(tick)} for tick in ticks]
        charts = {}
        for team, curves in list(teams.items())[:_MOST_CHARTS]:
            chart = pygal.XY(
                height=230, show_dots=False, include_x_axis=True, x_labels=labels, **_CHART
            )
            for name, curve in curves.items():
                points = [(index + 0.5, round(value, 3)) for index, value in enumerate(curve)]
                chart.add(printable(name), points, fill=len(curves) == 1)
            if quota := quotas.get(team):
                dashed = {"dasharray": "6, 4"}
                chart.add("own quota (dashed)", [(0, quota), (SLICES, quota)], stroke_style=dashed)
            charts[team] = chart
        more = f", for the first {_MOST_CHARTS}" if len(teams) > _MOST_CHARTS else ""
        self._add_charts(title + more, charts)

    def add_waits(self, waits: Mapping[str, tuple[float, float]]) -> None:
        """Add a chart of means and 95th percentiles, which are given in seconds."""
        # A horizontal chart is drawn from the bottom.
        if not (shown := list(waits.items())[:_MOST_CHARTS][::-1]):
            return
        longest = max(p95 for _, (_, p95) in shown)
        unit, size = ("Hours", 3600) if longest > 7200 else ("Minutes", 60)
        names = [printable(name) for name, _ in shown]
        chart = pygal.HorizontalBar(height=80 + 40 * len(shown), x_labels=names, **_CHART)
        chart.add("mean (upper bar)", [round(mean / size, 2) for _, (mean, _) in shown])
        chart.add("95th percentile", [round(p95 / size, 2) for _, (_, p95) in shown])
        self._add_charts("Waits", {unit: chart})

    def html(self) -> str:
        text = "\n".join([*self._parts, "</main></html>"])
        return text.encode("ascii", "xmlcharrefreplace").decode()

    def print(self) -> None:
        for line in self.html().split("\n"):
            print_log(line)

    def _add_charts(self, title: str, charts: Mapping[str, pygal.Graph]) -> None:
        images = {
            name: f"data:image/svg+xml;base64,{base64.b64encode(chart.render()).decode()}"
            for name, chart in charts.items()
        }
        self.charts.append(Charts(title, images))
        self._parts.append(f'<h2>{_text(title)}</h2><div class="charts">')
        for name, image in images.items():
            caption = f"<figcaption>{_text(name)}</figcaption>"
            self._parts.append(
                f'<figure class="card">{caption}<img alt="{_text(title)}" src="{image}"></figure>'
            )
        self._parts.append("</div>")
