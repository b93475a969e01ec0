"""Charts as Vega-Lite specifications, which the browser draws and vl-convert turns into images."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import vl_convert

from tensorbench.report.page.content import Chart, Dots, HeatMap, Plot, Point, Series, number_text
from tensorbench.report.plot.axes import WIDEST_LINEAR
from tensorbench.report.plot.look import INK, Look, Palette
from tensorbench.report.text import printable

Spec = dict[str, Any]

PLOT_HEIGHT, IMAGE_WIDTH, AXIS_ROOM, LINE = 280, 460, 44, 13
"""In pixels, as are all lengths here."""

DODGE, WIDEST_DODGE = 4, 16
"""Series stand this far apart, so that equal values do not hide each other."""

MAX_TICKS, MAX_CAPTIONS, ROOM_FOR_STEPS, MAX_LINES = 8, 8, 36, 4
LINE_OF_A_NAME = re.compile(r".{1,46}(?:[_/ ]|$)|.{1,46}")
CROSS = "M-.6,-.6L.6,.6M-.6,.6L.6,-.6"
SLOWER, FASTER = "#e8684f", "#4a9be3"

STYLE = {
    "font": "system-ui, sans-serif",
    "view": {"stroke": None},
    "axis": {
        "domain": False, "ticks": False, "labelPadding": 6, "labelFontSize": 11,
        "labelColor": INK, "labelOpacity": 0.75, "titleColor": INK, "titleOpacity": 0.75,
        "titleFontWeight": "normal", "gridColor": INK, "gridOpacity": 0.12,
    },
    "point": {"size": 42, "strokeWidth": 1.4, "opacity": 1},
    "legend": {
        "title": None, "orient": "bottom", "direction": "vertical",
        "labelLimit": 0, "labelOffset": 14, "rowPadding": 4,
    },
}  # fmt: skip
IS_A_DECADE = "abs(log(datum.value) / LN10 - round(log(datum.value) / LN10)) < 0.001"
LOGARITHMIC = {
    "scale": {"type": "log", "nice": True},
    "axis": {
        "tickCount": 5, "labelExpr": f"{IS_A_DECADE} ? format(datum.value, ',~r') : ''",
        "labelOverlap": "greedy", "labelSeparation": 2,
        "gridWidth": {"condition": {"test": IS_A_DECADE, "value": 1}, "value": 0.3},
    },
}  # fmt: skip
LINEAR = {"scale": {"zero": True}, "axis": {"format": ",~r", "tickCount": 4, "labelOverlap": True}}


@cache
def library() -> str:
    """Vega, Vega-Lite and Vega-Embed, as one script."""
    return vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;")


def for_page(chart: Plot | Dots, palette: Palette) -> Spec:
    """Without its title and legend, which are the page's own text."""
    looks = list(palette.looks(chart))
    drawn = _plot(chart, looks) if isinstance(chart, Plot) else _dots(chart, looks)
    fitted = {"type": "fit", "contains": "padding"}
    config = {**STYLE, "legend": {"disable": True}}
    return {**drawn, "autosize": fitted, "background": "transparent", "config": config}


def png(chart: Chart, palette: Palette) -> bytes:
    if isinstance(chart, HeatMap):
        drawn = _heat_map(chart)
    else:
        drawn = {**for_page(chart, palette), "width": IMAGE_WIDTH, "autosize": "pad"}
    # Without the space, Vega fails on a title such as "constructor", a key of every object.
    title = {"text": [f"{line} " for line in _lines(chart.title)], "anchor": "start", "offset": 10}
    whole = {**drawn, "title": title, "background": "white", "padding": 14, "config": STYLE}
    return vl_convert.vegalite_to_png(whole, scale=2, allowed_base_urls=[])


def _plot(plot: Plot, looks: Sequence[Look]) -> Spec:
    steps, dodges = list(map(printable, plot.steps)), _dodges(plot)

    def datum(kind: str, series: Series, point: Point) -> Spec:
        at = steps[int(point.at)] if steps else point.at
        heading = point.name or (str(at) if steps else f"{plot.x_label} = {at}")
        place = {"kind": kind, "at": at, "dodge": dodges.get(series.label, 0)}
        return _datum(series, point, plot.unit, heading) | place

    values = [datum("point", series, point) for series in plot.series for point in series.points]
    values += [datum("guide", guide, point) for guide in plot.guides for point in guide.points]
    for mark in plot.marks:
        marked = datum(
            "change" if mark.timed else "fault", mark.series, Point.exact(mark.at, mark.value)
        )
        values.append(marked | {"caption": mark.caption})

    dodged = {"xOffset": {"expr": "datum.dodge"}}
    color, dashes = _by_series(looks, "color"), _by_series(looks, "dashes")
    lines = {"stroke": color, "strokeDash": dashes}
    layers = []
    if plot.guides:
        layers.append(_layer("guide", {"type": "line", "strokeWidth": 1.1}, **lines))
    if plot.joined:
        spread = {"y": {"field": "low", "type": "quantitative"}, "y2": {"field": "high"}}
        layers.append(_layer("point", {"type": "line", "strokeWidth": 1.6, **dodged}, **lines))
        layers.append(_layer("point", {"type": "rule", **dodged}, stroke=color, **spread))
    layers.append(_marks(looks, dodged if plot.joined else {**dodged, "opacity": 0.7}))
    layers += _changes(plot, dodged)
    y = {"field": "value", "type": "quantitative", "title": plot.unit}
    axes = {"x": _x(plot, steps), "y": y | _scale([v["value"] for v in values], plot.logarithmic)}
    return {"data": {"values": values}, "height": PLOT_HEIGHT, "encoding": axes, "layer": layers}


def _x(plot: Plot, steps: Sequence[str]) -> Spec:
    x = {"field": "at", "title": printable(plot.x_label)}
    if steps:
        slant = -40 if len(steps) * max(map(len, steps)) > ROOM_FOR_STEPS else 0
        names = {"labelAngle": slant, "labelOverlap": len(steps) > 2 * MAX_TICKS, "grid": True}
        return {**x, "type": "ordinal", "scale": {"type": "point", "domain": steps}, "axis": names}
    measured = sorted({point.at for series in plot.series for point in series.points})
    along = _scale(measured, plot.logarithmic)
    if plot.joined and len(measured) <= MAX_TICKS:
        ticks = {"values": measured, "labelExpr": "datum.value", "labelOverlap": "greedy"}
        along = {"scale": {**along["scale"], "nice": False, "padding": 14}, "axis": ticks}
    return {**x, "type": "quantitative", **along}


def _scale(values: Sequence[float], logarithmic: bool | None = None) -> Spec:
    if logarithmic is None:
        logarithmic = 0 < WIDEST_LINEAR * min(values) <= max(values)
    return LOGARITHMIC if logarithmic else LINEAR


def _changes(plot: Plot, dodged: Spec) -> Iterator[Spec]:
    outline = {"type": "point", "size": 220, "stroke": INK, **dodged}
    text = {"type": "text", "dy": -15, "fill": INK, "fontWeight": "bold", **dodged}
    for timed in sorted({mark.timed for mark in plot.marks}):
        kind, shape = ("change", "circle") if timed else ("fault", CROSS)
        yield _layer(kind, {**outline, "shape": shape})
        if len(plot.marks) <= MAX_CAPTIONS:  # More would run into each other; the table has them.
            yield _layer(kind, text, text={"field": "caption"})


def _dots(dots: Dots, looks: Sequence[Look]) -> Spec:
    """Each name stands above its dots, where it has the whole width."""
    names, dodges = list(map(_lines, dots.rows)), _dodges(dots)
    values = [
        _datum(series, point, dots.unit, heading=dots.rows[int(point.at)])
        | {"kind": "point", "at": point.at, "dodge": dodges[series.label]}
        for series in dots.series
        for point in series.points
    ]
    text_height, reach = LINE * max(map(len, names)), max(dodges.values()) + LINE / 2
    row_height, track = round(text_height + 2 * reach + 4), text_height / 2
    dodged = {"yOffset": {"expr": f"datum.dodge + {track}"}}

    x = {"field": "value", "type": "quantitative", "title": dots.unit}
    x |= _scale([point.value for series in dots.series for point in series.points])
    y = {"field": "at", "type": "ordinal", "axis": None}
    spread = {"x": {**x, "field": "low"}, "x2": {"field": "high"}}
    rows = {"values": [{"at": row, "lines": lines} for row, lines in enumerate(names)]}
    above = {"expr": f"{track - reach} - {LINE} * length(datum.lines)"}
    text = {"type": "text", "align": "left", "baseline": "top", "lineHeight": LINE, "dy": above}
    labels = {
        "data": rows,
        "mark": {**text, "fill": INK},
        "encoding": {"x": {"value": 0}, "text": {"field": "lines"}},
    }
    line = {"type": "rule", "stroke": INK, "opacity": 0.25, "yOffset": track}
    bars = _layer("point", {"type": "rule", **dodged}, stroke=_by_series(looks, "color"), **spread)
    return {
        "data": {"values": values},
        "height": row_height * len(names) + AXIS_ROOM,
        "encoding": {"y": y},
        "layer": [labels, {"data": rows, "mark": line}, bars, _marks(looks, dodged, x=x)],
    }


def _heat_map(heat_map: HeatMap) -> Spec:
    """For an image. On the page it is a table, which can wrap its names."""
    values = [
        {
            "row": printable(row), "size": heat_map.heading(size),
            "text": heat_map.text(row, size), "depth": heat_map.depth(row, size),
        }
        for row, size in heat_map.speed_ups
    ]  # fmt: skip
    sizes = list(map(heat_map.heading, heat_map.sizes))
    shades = {"domain": [-1, 0, 1], "range": [SLOWER, "white", FASTER], "interpolate": "rgb"}
    shade = {"field": "depth", "type": "quantitative", "scale": shades, "legend": None}
    return {
        "data": {"values": values},
        "width": {"step": 56},
        "encoding": {
            "x": {
                "field": "size",
                "sort": sizes,
                "title": heat_map.size_axis,
                "axis": {"labelAngle": 0},
            },
            "y": {"field": "row", "sort": None, "title": None, "axis": {"labelLimit": 800}},
        },
        "layer": [
            {"mark": {"type": "rect", "stroke": "white"}, "encoding": {"fill": shade}},
            {"mark": "text", "encoding": {"text": {"field": "text"}}},
        ],
    }


def _datum(series: Series, point: Point, unit: str, heading: str) -> Spec:
    """A point, with what hovering over it shows."""
    value, low, high = (number_text(n, 3) for n in (point.value, point.low, point.high))
    return {
        "series": printable(series.label), "heading": printable(heading),
        "value": point.value, "low": point.low, "high": point.high,
        "reading": f"{value} {unit}", "spread": f"{low} to {high}" if low != high else "",
    }  # fmt: skip


def _dodges(chart: Plot | Dots) -> dict[str, float]:
    count = len(chart.series)
    step, middle = min(DODGE, WIDEST_DODGE / count), (count - 1) / 2
    return {line.label: round(step * (i - middle), 1) for i, line in enumerate(chart.series)}


def _layer(kind: str, mark: Spec, **encoding: Spec) -> Spec:
    only = {"filter": {"field": "kind", "equal": kind}}
    return {"transform": [only], "mark": mark, "encoding": encoding}


def _marks(looks: Sequence[Look], style: Spec, **encoding: Spec) -> Spec:
    """The page's script finds them by the layer's name."""
    traits = {"stroke": "color", "fill": "fill", "shape": "shape"}
    encoding |= {channel: _by_series(looks, trait) for channel, trait in traits.items()}
    return {"name": "points", **_layer("point", {"type": "point", **style}, **encoding)}


def _by_series(looks: Sequence[Look], trait: str) -> Spec:
    labels = [printable(look.label) for look in looks]
    scale = {"domain": labels, "range": [getattr(look, trait) for look in looks]}
    return {"field": "series", "type": "nominal", "scale": scale}


def _lines(name: str) -> list[str]:
    """Broken between its words, in lines that fit a phone."""
    lines = LINE_OF_A_NAME.findall(printable(name))
    return lines if len(lines) <= MAX_LINES else [*lines[: MAX_LINES - 1], "…"]
