"""The leaderboard as one page that needs no server, for a snapshot."""

import html
from collections.abc import Mapping

from macbench_aggregator.exports import charts, plots, sheets
from macbench_aggregator.views import wording
from macbench_aggregator.views.filters import MEASURES, PROFILES, Filters
from macbench_aggregator.views.leaderboard import Source, Standing, standings

_STYLE = (
    "body{font:15px system-ui;max-width:56rem;margin:2rem auto;padding:0 1rem}"
    "svg{max-width:100%;height:auto;margin-top:2rem}"
)


def page(source: Source, manifest: Mapping[str, object]) -> str:
    """A chart and a table for each workload, device and profile that has results."""
    boards = {}
    for workload in MEASURES:
        for device, profile in ((d, p) for d in ("gpu", "cpu") for p in PROFILES):
            suite = Filters(backend="best").but(workload=workload, device=device, profile=profile)
            # Where the suite's release has no results, the other releases' are shown.
            for filters in (suite, suite.but(framework="all")):
                if rows := standings(source, filters.pinned()):
                    boards[filters] = rows
                    break
    specs = [plots.leaderboard(rows, [], filters) for filters, rows in boards.items()]
    pictures = charts.pictures(specs, "svg", "a macbench snapshot")
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>macbench snapshot</title>',
        f'<meta name="viewport" content="width=device-width"><style>{_STYLE}{sheets.STYLE}</style>',
        f"<h1>macbench snapshot</h1><p>{manifest['reports']} signed reports, as of "
        f"{manifest['made_at']}. Shown here: each machine's best back end, at each workload's own "
        "batch size; standings.csv has the rest. To rebuild them: "
        f"<code>macbench-server import FOLDER</code>.</p><p>{html.escape(wording.PROFILES)}</p>",
    ]
    for rows, picture in zip(boards.values(), pictures, strict=True):
        parts += [picture.decode(), sheets.as_html(sheets.sheet(Standing, rows))]
    return "\n".join([*parts, "</html>"])
