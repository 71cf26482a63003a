"""The row of filters that heads each page."""

from collections.abc import Iterable, Sequence
from typing import Any

import streamlit as st
from pydantic import ValidationError

from macbench_aggregator.exports import charts
from macbench_aggregator.pages import address, widgets
from macbench_aggregator.pages.widgets import ALL
from macbench_aggregator.service import Service
from macbench_aggregator.views import listings, wording
from macbench_aggregator.views.filters import MEASURES, PROFILES, Filters
from macbench_shared.catalogue.backends import BACKENDS
from macbench_shared.catalogue.hardware import family_of, generation_order

USUAL = "usual"
_FAMILY = ("vendor", "generation", "tier")


def choose(
    service: Service, among: Sequence[str] = (), *, by_device: bool = True, by_family: bool = False
) -> Filters:
    """Draws them into the open container. They open on what has data for the hardware `among`."""
    ignored = [*(() if by_family else _FAMILY), *(() if by_device else ["device"])]
    filters = listings.opening(service.medians, _from_url(ignored), among)
    if not by_device or st.query_params.get("device") == ALL:
        filters = filters.but(device=None)
    known = listings.known_series(service.medians)
    measured = [series for series in known if series.workload == filters.workload]

    def box(label: str, key: str, *options: Any, width: Any = "stretch") -> None:
        current = str(getattr(filters, key) or options[0])
        choices = dict.fromkeys([*map(str, options), current])
        st.selectbox(label, choices, width=width, **address.tied(key, current))

    box("Workload", "workload", *MEASURES, width=210)
    with st.popover("Filters"):
        if by_device:
            box("Device", "device", ALL, "gpu", "cpu")
        box("Profile", "profile", *PROFILES)
        st.caption(wording.PROFILES)
        box("Back end", "backend", "best", *BACKENDS)
        box("Framework release", "framework", "suite", ALL, *_sorted(s.framework for s in known))
        sizes = listings.memory_sizes(service.medians).values()
        box("Memory, GB", "memory_gb", ALL, *_sorted(size for each in sizes for size in each))
        for label, key in (
            ("Batch size", "batch_size"),
            ("Sequence length", "sequence_length"),
            ("Precision", "precision"),
        ):
            if found := _sorted(getattr(each, key) for each in (*measured, filters)):
                box(label, key, USUAL, *found)
        if by_family:
            published = listings.published_figures(service.medians, Filters())
            chips = {series.chip for series in known} | {figure.chip for figure in published}
            families = set(map(family_of, chips))
            generations = sorted(_sorted(f.generation for f in families), key=generation_order)
            box("Vendor", "vendor", ALL, *charts.VENDORS)
            box("Generation", "generation", ALL, *generations)
            box("Tier", "tier", ALL, *_sorted(family.tier for family in families))
    return filters


def _from_url(ignored: Sequence[str]) -> Filters:
    """Pages set each machine's best back end side by side unless another is asked for."""
    given: dict[str, Any] = {"backend": "best"}
    for key in Filters.model_fields:
        text = st.query_params.get(key)
        if not text or key in ignored or (text in (ALL, USUAL) and key != "framework"):
            continue
        try:
            given[key] = getattr(Filters.model_validate({key: text}), key)
        except ValidationError:
            widgets.say(f"The link's {key}, {text[:60]!r}, is not valid: ignored.", style="notice")
    return Filters(**given)


def _sorted(values: Iterable[Any]) -> list[Any]:
    return sorted(set(filter(None, values)))
