"""What the store holds beside the standings: its series, prices and published figures."""

from macbench_aggregator.imports import prices, published
from macbench_aggregator.ranking.derive import Series
from macbench_aggregator.ranking.medians import Medians
from macbench_aggregator.views.filters import Filters
from macbench_shared.catalogue.backends import DEFAULT_BACKEND

_SERIES = "FROM series SEMI JOIN (SELECT series FROM results WHERE visible) USING (series)"


def known_series(medians: Medians) -> list[Series]:
    return medians.cached("series", lambda db: [Series(*r) for r in db.execute(_SERIES).fetchall()])


def listed_prices(medians: Medians) -> list[prices.Price]:
    return medians.cached("prices", prices.every)


def published_figures(medians: Medians, filters: Filters) -> list[published.Published]:
    """They were all made with TensorFlow and its usual settings."""
    if filters.backend not in (None, DEFAULT_BACKEND, "best") or filters.profile == "tuned":
        return []
    return [
        figure
        for figure in medians.cached("published", published.every)
        if filters.workload in (None, figure.workload)
        and filters.device in (None, figure.device)
        and filters.batch_size in (None, figure.batch_size)
        and filters.memory_gb in (None, figure.memory_gb)
        and filters.admits_chip(figure.chip)
    ]
