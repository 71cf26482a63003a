"""The URL is a page's only state, so that Back, reload and a copied link all restore the view."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

import streamlit as st

from macbench_aggregator.views.filters import Filters

# What follows a visitor from page to page.
KEPT = (*Filters.model_fields, "hardware", "baseline", "price", "budget", "currency")
# What a choice leaves without meaning.
_OUTDATES = {"workload": ("batch_size", "sequence_length", "precision"), "id": ("case",)}


def kept() -> dict[str, list[str]]:
    return {key: st.query_params.get_all(key) for key in KEPT if key in st.query_params}


def link(page: str, **parameters: object) -> str:
    """A relative address. A parameter of None is left out."""
    query = {key: value for key, value in (kept() | parameters).items() if value is not None}
    return f"./{page}?{urlencode(query, doseq=True)}"


def change(changes: Mapping[str, Any]) -> None:
    """One step in the browser's history. An empty value leaves the URL."""
    outdated = {"page", *(name for key in changes for name in _OUTDATES.get(key, ()))}
    query = {key: st.query_params.get_all(key) for key in st.query_params if key not in outdated}
    query |= changes
    st.query_params.from_dict({k: v for k, v in query.items() if v not in (None, "", [])})


def tied(key: str, value: object, to_url: Any = lambda value: value) -> dict[str, Any]:
    """The arguments with which a widget shows this value, and writes a new one to the URL."""
    st.session_state[key] = value
    return {"key": key, "on_change": lambda: change({key: to_url(st.session_state[key])})}
