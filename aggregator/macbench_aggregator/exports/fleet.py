"""The chart of a fleet's speed over time."""

from collections.abc import Sequence
from dataclasses import asdict

import altair as alt

from macbench_aggregator.exports.charts import INK, PALETTE, Spec, data, finished
from macbench_aggregator.views.fleet import FleetPoint


def history(points: Sequence[FleetPoint]) -> Spec:
    values = [asdict(point) | {"measured_at": f"{point.measured_at:%FT%TZ}"} for point in points]
    base = data(values).encode(
        x=alt.X("measured_at:T", title="date"),
        y=alt.Y("samples_per_second:Q", title="samples/s"),
        tooltip=["machine:N", "measured_at:T", "samples_per_second:Q", "upgrade:N"],
    )
    legend = alt.Legend(orient="bottom", columns=3, title=None)
    colour = alt.Color("machine:N", scale=alt.Scale(range=list(PALETTE)), legend=legend)
    upgrades = base.transform_filter("datum.upgrade").mark_point(
        shape="triangle-up", size=160, color=INK, opacity=1
    )
    return finished(
        base.mark_line(point=True).encode(color=colour) + upgrades, 420, "Speed over time"
    )
