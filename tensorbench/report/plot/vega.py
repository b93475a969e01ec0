"""Turns charts into Vega-Lite specifications, which a browser or vl-convert draws."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import vl_convert

from tensorbench.report.plot.look import INK, Look, Palette
from tensorbench.report.plot.model import (
    MAX_TICKS,
    Chart,
    DotPlot,
    HeatMap,
    Plot,
    Point,
    Series,
    spans_widely,
)
from tensorbench.report.text import number_text, printable

Spec = dict[str, Any]

# Lengths are in pixels. They and the limits are judgements of what fits a phone's screen.
PLOT_HEIGHT = 280
IMAGE_WIDTH = 460
AXIS_HEIGHT = 44
LINE_HEIGHT = 13

OFFSET = 4
"""Series are shifted this far from each other, so that equal values do not hide each other."""

MAX_TOTAL_OFFSET = 16
"""The shifts of many series add up to no more than this, so that a point stays by its tick."""

MAX_CAPTIONS = 8
"""More captions than this would run into each other. The section's table has them all."""

TICK_CHARACTERS = 36
"""About this many characters fit side by side under a plot. Longer labels are slanted."""

MAX_NAME_LINES = 4
NAME_LINE = re.compile(r".{1,46}(?:[_/ ]|$)|.{1,46}")
"""This matches as much of a name as fits on a line, ending between words if it can."""

CROSS = "M-.6,-.6L.6,.6M-.6,.6L.6,-.6"
SLOWER, FASTER = "#e8684f", "#4a9be3"

STYLE = {
    "font": "system-ui, sans-serif",
    "view": {"stroke": None},
    "axis": {
        "domain": False,
        "ticks": False,
        "labelPadding": 6,
        "labelFontSize": 11,
        "labelColor": INK,
        "labelOpacity": 0.75,
        "titleColor": INK,
        "titleOpacity": 0.75,
        "titleFontWeight": "normal",
        "gridColor": INK,
        "gridOpacity": 0.12,
    },
    "point": {"size": 42, "strokeWidth": 1.4, "opacity": 1},
    "legend": {
        "title": None,
        "orient": "bottom",
        "direction": "vertical",
        "labelLimit": 0,
        "labelOffset": 14,
        "rowPadding": 4,
    },
}
IS_A_DECADE = "abs(log(datum.value) / LN10 - round(log(datum.value) / LN10)) < 0.001"
LOGARITHMIC = {
    "scale": {"type": "log", "nice": True},
    "axis": {
        "tickCount": 5,
        "labelExpr": f"{IS_A_DECADE} ? format(datum.value, ',~r') : ''",
        "labelOverlap": "greedy",
        "labelSeparation": 2,
        "gridWidth": {"condition": {"test": IS_A_DECADE, "value": 1}, "value": 0.3},
    },
}
LINEAR = {"scale": {"zero": True}, "axis": {"format": ",~r", "tickCount": 4, "labelOverlap": True}}


@cache
def library() -> str:
    """Return Vega, Vega-Lite and Vega-Embed as one script."""
    return vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;")


def for_page(chart: Plot | DotPlot, palette: Palette) -> Spec:
    """Return a chart's specification, without the title and legend that the page writes."""
    looks = list(palette.looks(chart))
    drawn = _plot(chart, looks) if isinstance(chart, Plot) else _dots(chart, looks)
    fitted = {"type": "fit", "contains": "padding"}
    config = {**STYLE, "legend": {"disable": True}}
    return {**drawn, "autosize": fitted, "background": "transparent", "config": config}


def png(chart: Chart, palette: Palette) -> bytes:
    """Draw a chart as an image, with its title and legend."""
    if isinstance(chart, HeatMap):
        drawn = _heat_map(chart)
    else:
        drawn = {**for_page(chart, palette), "width": IMAGE_WIDTH, "autosize": "pad"}
    # Without the space, Vega fails on a title such as "constructor", a key of every object.
    title = {"text": [f"{line} " for line in _lines(chart.title)], "anchor": "start", "offset": 10}
    whole = {**drawn, "title": title, "background": "white", "padding": 14, "config": STYLE}
    return vl_convert.vegalite_to_png(whole, scale=2, allowed_base_urls=[])


def _plot(plot: Plot, looks: Sequence[Look]) -> Spec:
    categories, offsets = list(map(printable, plot.categories)), _offsets(plot)

    def datum(kind: str, series: Series, point: Point) -> Spec:
        at = categories[int(point.at)] if categories else point.at
        heading = point.name or (str(at) if categories else f"{plot.x_label} = {at}")
        place = {"kind": kind, "at": at, "offset": offsets.get(series.label, 0)}
        return _datum(series, point, plot.unit, heading) | place

    values = [datum("point", series, point) for series in plot.series for point in series.points]
    values += [datum("guide", guide, point) for guide in plot.guides for point in guide.points]
    for note in plot.annotations:
        kind, point = "change" if note.timed else "fault", Point.exact(note.at, note.value)
        values.append(datum(kind, note.series, point) | {"caption": note.caption})

    shifted = {"xOffset": {"expr": "datum.offset"}}
    color, dashes = _by_series(looks, "color"), _by_series(looks, "dashes")
    lines = {"stroke": color, "strokeDash": dashes}
    layers = []
    if plot.guides:
        layers.append(_layer("guide", {"type": "line", "strokeWidth": 1.1}, **lines))
    if not plot.scatter:
        spread = {"y": {"field": "low", "type": "quantitative"}, "y2": {"field": "high"}}
        layers.append(_layer("point", {"type": "line", "strokeWidth": 1.6, **shifted}, **lines))
        layers.append(_layer("point", {"type": "rule", **shifted}, stroke=color, **spread))
    layers.append(_marks(looks, {**shifted, "opacity": 0.7} if plot.scatter else shifted))
    layers += _annotations(plot, shifted)
    y = {"field": "value", "type": "quantitative", "title": plot.unit}
    axes = {"x": _x(plot, categories), "y": y | _scale(plot.log_y)}
    return {"data": {"values": values}, "height": PLOT_HEIGHT, "encoding": axes, "layer": layers}


def _x(plot: Plot, categories: Sequence[str]) -> Spec:
    x = {"field": "at", "title": printable(plot.x_label)}
    if categories:
        slant = -40 if len(categories) * max(map(len, categories)) > TICK_CHARACTERS else 0
        names = {"labelAngle": slant, "labelOverlap": len(categories) > 2 * MAX_TICKS, "grid": True}
        scale = {"type": "point", "domain": categories}
        return {**x, "type": "ordinal", "scale": scale, "axis": names}
    along = _scale(plot.log_x)
    if plot.x_ticks:
        ticks = {"values": plot.x_ticks, "labelExpr": "datum.value", "labelOverlap": "greedy"}
        along = {"scale": {**along["scale"], "nice": False, "padding": 14}, "axis": ticks}
    return {**x, "type": "quantitative", **along}


def _scale(logarithmic: bool) -> Spec:
    return LOGARITHMIC if logarithmic else LINEAR


def _annotations(plot: Plot, shifted: Spec) -> Iterator[Spec]:
    outline = {"type": "point", "size": 220, "stroke": INK, **shifted}
    text = {"type": "text", "dy": -15, "fill": INK, "fontWeight": "bold", **shifted}
    for timed in sorted({note.timed for note in plot.annotations}):
        kind, shape = ("change", "circle") if timed else ("fault", CROSS)
        yield _layer(kind, {**outline, "shape": shape})
        if len(plot.annotations) <= MAX_CAPTIONS:
            yield _layer(kind, text, text={"field": "caption"})


def _dots(dots: DotPlot, looks: Sequence[Look]) -> Spec:
    """Specify a dot plot. Each name stands above its dots, where it has the whole width."""
    names, offsets = list(map(_lines, dots.rows)), _offsets(dots)
    values = [
        _datum(series, point, dots.unit, heading=dots.rows[int(point.at)])
        | {"kind": "point", "at": point.at, "offset": offsets[series.label]}
        for series in dots.series
        for point in series.points
    ]
    text_height, reach = LINE_HEIGHT * max(map(len, names)), max(offsets.values()) + LINE_HEIGHT / 2
    row_height, track = round(text_height + 2 * reach + 4), text_height / 2
    shifted = {"yOffset": {"expr": f"datum.offset + {track}"}}

    x = {"field": "value", "type": "quantitative", "title": dots.unit}
    x |= _scale(spans_widely([point.value for line in dots.series for point in line.points]))
    y = {"field": "at", "type": "ordinal", "axis": None}
    spread = {"x": {**x, "field": "low"}, "x2": {"field": "high"}}
    rows = {"values": [{"at": row, "lines": lines} for row, lines in enumerate(names)]}
    above = {"expr": f"{track - reach} - {LINE_HEIGHT} * length(datum.lines)"}
    text = {
        "type": "text",
        "align": "left",
        "baseline": "top",
        "lineHeight": LINE_HEIGHT,
        "dy": above,
    }
    labels = {
        "data": rows,
        "mark": {**text, "fill": INK},
        "encoding": {"x": {"value": 0}, "text": {"field": "lines"}},
    }
    line = {"type": "rule", "stroke": INK, "opacity": 0.25, "yOffset": track}
    bars = _layer("point", {"type": "rule", **shifted}, stroke=_by_series(looks, "color"), **spread)
    return {
        "data": {"values": values},
        "height": row_height * len(names) + AXIS_HEIGHT,
        "encoding": {"y": y},
        "layer": [labels, {"data": rows, "mark": line}, bars, _marks(looks, shifted, x=x)],
    }


def _heat_map(heat_map: HeatMap) -> Spec:
    """Specify a heat map for an image. On the page it is a table, which can wrap its names."""
    values = [
        {
            "row": printable(row),
            "size": heat_map.heading(size),
            "text": heat_map.text(row, size),
            "depth": heat_map.depth(row, size),
        }
        for row, size in heat_map.speed_ups
    ]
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
    """Return the data of a point, with the text that pointing at it shows."""
    value, low, high = (number_text(n, 3) for n in (point.value, point.low, point.high))
    return {
        "series": printable(series.label),
        "heading": printable(heading),
        "value": point.value,
        "low": point.low,
        "high": point.high,
        "reading": f"{value} {unit}",
        "spread": f"{low} to {high}" if low != high else "",
    }


def _offsets(chart: Plot | DotPlot) -> dict[str, float]:
    """Return how far each series is shifted, by its label."""
    count = len(chart.series)
    step, middle = min(OFFSET, MAX_TOTAL_OFFSET / count), (count - 1) / 2
    return {line.label: round(step * (i - middle), 1) for i, line in enumerate(chart.series)}


def _layer(kind: str, mark: Spec, **encoding: Spec) -> Spec:
    only = {"filter": {"field": "kind", "equal": kind}}
    return {"transform": [only], "mark": mark, "encoding": encoding}


def _marks(looks: Sequence[Look], style: Spec, **encoding: Spec) -> Spec:
    """Return the layer of markers, which the page's script finds by its name."""
    traits = {"stroke": "color", "fill": "fill", "shape": "shape"}
    encoding |= {channel: _by_series(looks, trait) for channel, trait in traits.items()}
    return {"name": "points", **_layer("point", {"type": "point", **style}, **encoding)}


def _by_series(looks: Sequence[Look], trait: str) -> Spec:
    labels = [printable(look.label) for look in looks]
    scale = {"domain": labels, "range": [getattr(look, trait) for look in looks]}
    return {"field": "series", "type": "nominal", "scale": scale}


def _lines(name: str) -> list[str]:
    """Break a name between its words, into lines that fit a phone."""
    lines = NAME_LINE.findall(printable(name))
    return lines if len(lines) <= MAX_NAME_LINES else [*lines[: MAX_NAME_LINES - 1], "…"]
