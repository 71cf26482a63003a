"""What the pages share: filters kept in the URL, and tables and charts with their downloads.

Streamlit renders Markdown in labels, captions, metrics and `st.table`. Users' text therefore goes
only into dataframes, `st.text`, select boxes and chart data.
"""

import shlex
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, get_args
from urllib.parse import urlsplit

import pyarrow as pa
import streamlit as st

from macbench_aggregator.exports import charts, formats
from macbench_aggregator.imports import published
from macbench_aggregator.ranking.derive import SCORE
from macbench_aggregator.service import Service
from macbench_aggregator.store.tables import to_table
from macbench_aggregator.views.filters import MEASURES
from macbench_aggregator.views.listings import known_series
from macbench_shared.catalogue.workloads import WORKLOADS
from macbench_shared.contract.report import Backend, Profile

ALL = "all"
# The workload with the most chips among the published figures.
EMPTY_SERVER_WORKLOAD = "resnet50-cifar100"
PROVISIONAL = "\\* Provisional: fewer than three machines."


def choose(label: str, key: str, options: Iterable[Any], default: object = None) -> Any:
    """A select box whose key is also its query parameter. `all` comes back as None."""
    choices = list(dict.fromkeys(options))
    index = choices.index(default) if default in choices else 0
    chosen = st.selectbox(label, choices, index, key=key, bind="query-params", width=200)
    return None if chosen == ALL else chosen


def choose_workload(service: Service, *, score: bool = True, chips: str = "") -> str:
    """Opens on the score, or else on a workload measured on a chip whose name starts so."""
    measured = {
        each.workload for each in known_series(service.medians) if each.chip.startswith(chips)
    }
    options = [name for name in MEASURES if score or name != SCORE]
    preferred = sorted(options, key=lambda name: name not in (SCORE, "cifar10-cnn"))
    default = next((name for name in preferred if name in measured), EMPTY_SERVER_WORKLOAD)
    return str(choose("Workload", "workload", options, default))


def choose_software(service: Service) -> dict[str, Any]:
    frameworks = sorted({series.framework for series in known_series(service.medians)})
    return {
        "profile": choose("Profile", "profile", get_args(Profile)),
        "backend": choose("Back end (Keras on)", "backend", [*get_args(Backend), "best"]),
        "framework": choose("Framework version", "framework", ["suite", ALL, *frameworks]) or ALL,
    }


def server_flags(service: Service) -> str:
    """What a pasted `macbench-agent` command needs to reach this server."""
    here = urlsplit(st.context.url or "")
    server = shlex.quote(service.options.public_url or f"{here.scheme}://{here.netloc}")
    return f"--server {server} --token TOKEN" if service.options.private else f"--server {server}"


def describe(workload: str) -> str:
    if workload == SCORE:
        return "The score is the geometric mean of the GFLOP/s achieved on five workloads."
    return f"{WORKLOADS[workload].title}, {WORKLOADS[workload].parameters:,} parameters."


def chart(spec: charts.Spec, name: str) -> None:
    st.vega_lite_chart(spec=spec, width="stretch")
    with st.container(horizontal=True):
        for format in get_args(charts.Picture):
            _download(format.upper(), f"{name}.{format}", partial(charts.picture, spec, format))


def table(kind: type, rows: Sequence[Any], name: str, first: Sequence[str] = ()) -> None:
    """All columns are shown, these first, so that a download is exactly the table."""
    data = to_table(kind, rows)
    order = [*first, *(column for column in data.column_names if column not in first)]
    config = {field.name: _column(field) for field in data.schema}
    st.dataframe(data, hide_index=True, column_order=order, column_config=config, placeholder="")
    with st.container(horizontal=True):
        for format in get_args(formats.Format):
            label = format.upper() if format in ("csv", "json") else format.title()
            _download(label, formats.file_name(name, format), partial(formats.render, data, format))


def published_table(figures: Sequence[published.Published]) -> None:
    if figures:
        st.subheader("Published elsewhere", anchor=False)
        st.caption(published.CAVEAT)
        first = ("chip", "samples_per_second", "tensorflow", "year", "source", "url", "note")
        table(published.Published, figures, "published", first)


def _download(label: str, file_name: str, make: Any) -> None:
    st.download_button(
        f"↓ {label}", make, file_name, key=file_name, on_click="ignore", type="tertiary"
    )


def _column(field: pa.Field) -> Any:
    label = field.name.replace("_per_second", "/s").replace("_", " ")
    if field.name == "url":
        return st.column_config.LinkColumn("link", display_text="source")
    if pa.types.is_floating(field.type):
        return st.column_config.NumberColumn(label, format="%,.2f")
    return st.column_config.Column(label)
