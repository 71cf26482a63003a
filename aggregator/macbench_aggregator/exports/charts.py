"""The charts, as Vega-Lite specifications, and as pictures.

Users' text enters only as data values, never in an expression, a title or a sort order.
"""

import json
import subprocess
import sys
import threading
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

import altair as alt

from macbench_aggregator.imports.published import Published
from macbench_aggregator.views.compare import Comparison, CurvePoint
from macbench_aggregator.views.generations import Generation, tier_order
from macbench_aggregator.views.leaderboard import Standing, count_machines, unit_of
from macbench_aggregator.views.value import Value
from macbench_shared.analysis.summary import rounded
from macbench_shared.catalogue.hardware import family_of, generation_order
from macbench_shared.contract.report import Report

Spec = dict[str, Any]
Picture = Literal["svg", "png"]

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00")
VENDORS = {
    "Apple": "#0072B2",
    "NVIDIA": "#E69F00",
    "Intel": "#56B4E9",
    "AMD": "#CC79A7",
    "other": "#999999",
}
SHAPES = ["circle", "square", "triangle-up", "diamond", "cross", "triangle-down"]
MAX_BARS = 20
ROW_PIXELS = 42
# The page's own text colour in either theme, and black in a picture.
INK = "currentColor"
_RENDER = """
import json, sys, vl_convert
for spec in json.load(sys.stdin):
    if sys.argv[1] == "png":
        picture = vl_convert.vegalite_to_png(spec, scale=2, allowed_base_urls=[])
    else:
        picture = vl_convert.vegalite_to_svg(spec, allowed_base_urls=[]).encode()
    print(picture.hex())
"""
_rendering = threading.Lock()

# Altair otherwise validates each part as it is made, which takes longer than the query.
alt.utils.schemapi.disable_debug_mode()


@dataclass(frozen=True)
class Bar:
    label: str
    vendor: str
    value: float | None
    caption: str
    low: float | None = None
    high: float | None = None
    published: bool = False


def pictures(specs: Sequence[Spec], format: Picture = "svg") -> list[bytes]:
    """Drawn in a process of their own: the renderer would keep 150 MB for good."""
    if not specs:
        return []
    with _rendering:
        drawn = subprocess.run(
            [sys.executable, "-P", "-c", _RENDER, format],
            input=json.dumps([spec | {"width": 720, "background": "white"} for spec in specs]),
            capture_output=True,
            text=True,
            timeout=120,
            check=True,
        )
    return [bytes.fromhex(line) for line in drawn.stdout.split()]


def picture(spec: Spec, format: Picture) -> bytes:
    return pictures([spec], format)[0]


def leaderboard(rows: Sequence[Standing], others: Sequence[Published], workload: str) -> Spec:
    bars = []
    ranked, failed = [row for row in rows if row.speed], [row for row in rows if not row.speed]
    several = len({(row.backend, row.framework) for row in rows}) > 1
    for row in ranked[:MAX_BARS] + failed[:MAX_BARS]:
        label = f"{row.rank}. {row.hardware}" if row.rank else row.hardware
        precision = None if row.precision == "float32" else row.precision
        label = " · ".join(filter(None, [label, row.framework if several else None, precision]))
        caption = _caption(row) if row.speed else row.note or ""
        bars.append(
            Bar(label, row.vendor, row.speed, caption, row.lower_quartile, row.upper_quartile)
        )
    ordered = sorted(others, key=lambda figure: -figure.samples_per_second)
    return _bars(bars + [_published(figure) for figure in ordered[:MAX_BARS]], _title(workload))


def generations(rows: Sequence[Generation], others: Sequence[Published], workload: str) -> Spec:
    bars = [
        Bar(
            row.hardware + ("" if row.gain_percent is None else f"  {row.gain_percent:+.0f}%"),
            row.vendor,
            row.speed,
            _caption(row),
            row.lower_quartile,
            row.upper_quartile,
        )
        for row in rows
        if row.vendor == "Apple"
    ]

    def place(figure: Published) -> tuple[object, ...]:
        family = family_of(figure.chip)
        return family.vendor, tier_order(family.tier), generation_order(family.generation)

    bars += [_published(figure) for figure in sorted(others, key=place)]
    cards = {
        f"{row.hardware} · {_caption(row)}": row.speed
        for row in rows
        if row.vendor != "Apple" and row.speed
    }
    return _bars(bars, _title(workload), cards)


def value(rows: Sequence[Value], column: Literal["speed_per_1000", "speed_per_watt"]) -> Spec:
    known = sorted((r for r in rows if getattr(r, column)), key=lambda r: -getattr(r, column))
    bars = []
    for row in known[:MAX_BARS]:
        cost = (
            f"{row.watts:.0f} W"
            if column == "speed_per_watt"
            else f"{row.price:,.0f} {row.currency}"
        )
        ratio = getattr(row, column)
        caption = f"{rounded(ratio)} · {count_machines(row.machines)}"
        bars.append(Bar(f"{row.hardware} · {cost}", family_of(row.hardware).vendor, ratio, caption))
    per = "watt" if column == "speed_per_watt" else f"1,000 {known[0].currency}"
    return _bars(bars, f"{known[0].unit} per {per}")


def ratios(rows: Sequence[Comparison], hardware: list[str]) -> Spec:
    marks = _by_hardware(hardware)
    base = _chart([asdict(row) for row in rows if row.ratio]).encode(
        y=alt.Y("workload:N", sort=None, title=None).axis(grid=True, tickBand="extent"),
        yOffset=alt.YOffset("hardware:N", sort=None),
        color=marks["color"],
        tooltip=["hardware:N", "workload:N", alt.Tooltip("ratio:Q", format=".2f"), "verdict:N"],
    )
    x = alt.X("ratio:Q", scale=alt.Scale(type="log"), title="times the first's speed (log scale)")
    points = base.mark_point(filled=True, size=70, opacity=1).encode(x=x, shape=marks["shape"])
    spans = base.mark_rule(strokeWidth=2).encode(x="ratio_low:Q", x2="ratio_high:Q")
    return _spec(points + spans, 150 + 12 * len(rows) + 24 * len(hardware))


def curves(points: Sequence[CurvePoint], hardware: list[str]) -> Spec:
    marks = _by_hardware(hardware)
    base = _chart([asdict(point) for point in points if point.samples_per_second]).encode(
        x=alt.X("batch_size:Q", scale=alt.Scale(type="log", base=2), title="batch size (samples)"),
        y=alt.Y("samples_per_second:Q", title="samples/s"),
        color=marks["color"],
        tooltip=["hardware:N", "batch_size:Q", "samples_per_second:Q", "machines:Q"],
    )
    dots = base.mark_point(filled=True, size=70, opacity=1).encode(shape=marks["shape"])
    return _spec(dots + base.mark_line(), 340 + 24 * len(hardware))


def step_times(report: Report, place: int) -> Spec:
    points = []
    for number, trial in enumerate(report.results[place].trials, 1):
        elapsed = 0.0
        for phase, samples in (("warm-up", trial.warmup), ("measured", trial.samples)):
            for steps, seconds in samples:
                elapsed += seconds
                step = 1000 * seconds / steps
                points.append({"trial": number, "phase": phase, "at": elapsed, "step": step})
    scale = alt.Scale(domain=["warm-up", "measured"], range=["#999999", PALETTE[0]])
    chart = _chart(points).encode(
        x=alt.X("at:Q", title="time since the first step (s)"),
        y=alt.Y("step:Q", title="time a step (ms)"),
        color=alt.Color("phase:N", scale=scale, legend=alt.Legend(orient="top", title=None)),
        detail="trial:N",
        tooltip=["trial:N", "phase:N", alt.Tooltip("step:Q", format=".4~r")],
    )
    return _spec(chart.mark_line(point=True), 320)


def _title(workload: str) -> str:
    return f"{unit_of(workload)} (higher is faster)"


def _caption(row: Standing | Generation) -> str:
    if not row.speed:
        return row.status.replace("_", " ")
    return f"{rounded(row.speed)} · {count_machines(row.machines)}{'*' if row.provisional else ''}"


def _published(figure: Published) -> Bar:
    cores = f", {figure.gpu_cores} cores" if figure.gpu_cores else ""
    name = f"{figure.chip}{cores}{' CPU' if figure.device == 'cpu' else ''}"
    speed = figure.samples_per_second
    label, caption = f"{name} · {figure.software}", f"{rounded(speed)} · published"
    return Bar(label, family_of(figure.chip).vendor, speed, caption, published=True)


def _bars(bars: Sequence[Bar], title: str, lines: dict[str, float] | None = None) -> Spec:
    """Names stand above their bars, which leaves the whole width to the bars on a phone."""
    lines = lines or {}
    ends = [max(bar.value or 0, bar.high or 0) for bar in bars]
    longest = max([*ends, *lines.values()], default=0) or 1
    rows = [
        asdict(bar) | {"place": place, "end": end, "zero": 0}
        for place, (bar, end) in enumerate(zip(bars, ends, strict=True), len(lines))
    ]
    places = list(range(len(lines) + len(bars)))
    y = alt.Y("place:O", axis=None, scale=alt.Scale(domain=places))
    vendors = [name for name in VENDORS if any(bar.vendor == name for bar in bars)]
    colours = alt.Scale(domain=vendors, range=[VENDORS[name] for name in vendors])
    # The captions need room beyond the longest bar.
    x = alt.X("value:Q", title=title, scale=alt.Scale(domain=[0, longest * 1.6], nice=False))
    base = _chart(rows).encode(y=y, tooltip=["label:N", "caption:N"])
    legend = alt.Legend(orient="top", title=None)
    text = {"align": "left", "color": INK}
    layers = [
        base.mark_bar(size=14, yOffset=7, strokeWidth=1.2).encode(
            x=x.axis(tickCount=5, grid=False),
            fill=alt.Fill("vendor:N", scale=colours, legend=legend if vendors else None),
            stroke=alt.Stroke("vendor:N", scale=colours, legend=None),
            fillOpacity=alt.condition("datum.published", alt.value(0.12), alt.value(1)),
            strokeDash=alt.condition("datum.published", alt.value([4, 3]), alt.value([1, 0])),
        ),
        base.mark_rule(yOffset=7, strokeWidth=2, color=INK).encode(x="low:Q", x2="high:Q"),
        base.mark_text(dy=-9, fontSize=12, limit={"expr": "width"}, **text).encode(
            x="zero:Q", text="label:N"
        ),
        base.mark_text(dx=5, dy=8, fontSize=11, **text).encode(x="end:Q", text="caption:N"),
    ]
    if lines:
        marks = [
            {"place": place, "label": name, "at": speed, "zero": 0}
            for place, (name, speed) in enumerate(lines.items())
        ]
        cards = _chart(marks).encode(y=y, tooltip=["label:N"])
        line = {"color": VENDORS["NVIDIA"], "strokeWidth": 2, "yOffset": 7}
        layers[:0] = [
            cards.mark_rule(strokeDash=[4, 4], opacity=0.45, **line).encode(
                x="at:Q", y2=alt.value("height")
            ),
            cards.mark_rule(y2Offset=7, **line).encode(x="zero:Q", x2="at:Q"),
            cards.mark_text(dy=-9, fontSize=12, **text).encode(x="zero:Q", text="label:N"),
        ]
    return _spec(alt.layer(*layers), 135 + ROW_PIXELS * len(places))


def _by_hardware(hardware: list[str]) -> dict[str, Any]:
    """The colour is the vendor's, as everywhere; the shape tells one vendor's machines apart."""
    legend = alt.Legend(orient="top", direction="vertical", title=None, labelLimit=340)
    colours = [VENDORS[family_of(name).vendor] for name in hardware]
    colour, shape = (alt.Scale(domain=hardware, range=marks) for marks in (colours, SHAPES))
    return {
        "color": alt.Color("hardware:N", scale=colour, legend=legend),
        "shape": alt.Shape("hardware:N", scale=shape, legend=legend),
    }


def _chart(values: list[dict[str, Any]]) -> Any:
    return alt.Chart({"values": values})


def _spec(chart: Any, height: int) -> Spec:
    spec: Spec = chart.properties(height=height).to_dict(validate=False)
    return spec
