"""The pages' answers as JSON, CSV, Parquet or Markdown."""

from collections.abc import Sequence
from itertools import chain
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from macbench_aggregator.exports import formats
from macbench_aggregator.imports import published
from macbench_aggregator.service import Service
from macbench_aggregator.store.tables import to_table
from macbench_aggregator.views import (
    compare,
    generations,
    leaderboard,
    listings,
    results,
    value,
)
from macbench_aggregator.views.filters import Filters, Text


class View(Filters):
    format: formats.Format = "json"


class GenerationsView(View):
    card: list[Text] = Field([], max_length=20)


class CompareView(View):
    hardware: Annotated[list[Text], Field(min_length=2, max_length=compare.MAX_COMPARED)]


class ValueView(View):
    price: list[Text] = Field([], max_length=100, description="HARDWARE=PRICE")
    currency: Annotated[str, Field(pattern="^[A-Za-z]{3}$")] = "USD"
    budget: Annotated[float, Field(gt=0)] | None = None


def answer(name: str, kind: type, rows: Sequence[Any], format: formats.Format) -> Response:
    return Response(formats.render(to_table(kind, rows), format), **_labels(name, format))


def _labels(name: str, format: formats.Format) -> dict[str, Any]:
    headers = {"X-Content-Type-Options": "nosniff"}
    if format != "json":
        headers["Content-Disposition"] = f'attachment; filename="{formats.file_name(name, format)}"'
    return {"media_type": formats.MEDIA_TYPES[format], "headers": headers}


def routes(service: Service) -> APIRouter:
    router, medians = APIRouter(tags=["answers"]), service.medians

    @router.get("/leaderboard")
    def standings(view: Annotated[View, Query()]) -> Response:
        """Hardware ranked within each workload, device, back end, profile, batch and release."""
        return standings_file(view.format, view)

    @router.get("/export.{format}")
    def standings_file(format: formats.Format, filters: Annotated[Filters, Query()]) -> Response:
        """The standings as a file."""
        rows = leaderboard.standings(medians.of, filters)
        return answer("standings", leaderboard.Standing, rows, format)

    @router.get("/published")
    def published_elsewhere(view: Annotated[View, Query()]) -> Response:
        """Other people's figures, with their sources. Never ranked."""
        rows = listings.published_figures(medians, view)
        return answer("published", published.Published, rows, view.format)

    @router.get("/generations")
    def by_generation(view: Annotated[GenerationsView, Query()]) -> Response:
        """Apple's chips with their gains, and NVIDIA cards for reference."""
        rows = generations.generations(medians.of, view, view.card)
        return answer("generations", generations.Generation, rows, view.format)

    @router.get("/compare")
    def side_by_side(view: Annotated[CompareView, Query()]) -> Response:
        """Each workload, against the first hardware named."""
        rows = compare.compare(medians.of, view, view.hardware)
        return answer("compare", compare.Comparison, rows, view.format)

    @router.get("/compare/curves")
    def batch_curves(view: Annotated[CompareView, Query()]) -> Response:
        """One workload's speed by batch size."""
        rows = compare.curves(medians.of, view, view.hardware)
        return answer("curves", compare.CurvePoint, rows, view.format)

    @router.get("/compare/fits")
    def largest_batches(view: Annotated[CompareView, Query()]) -> Response:
        """One workload's largest batch, by memory size."""
        return answer("fits", compare.Fit, compare.fits(medians, view, view.hardware), view.format)

    @router.get("/value")
    def for_the_money(view: Annotated[ValueView, Query()]) -> Response:
        """Speed for the money and for the watt."""
        listed, typed = listings.listed_prices(medians), value.parse_typed(view.price)
        rows = value.value(medians.of, view, listed, typed, view.currency, view.budget)
        return answer("value", value.Value, rows, view.format)

    @router.get("/results")
    def every_result(format: formats.Format = "json") -> StreamingResponse:
        """Every result of every accepted report, streamed."""
        batches = results.batches(service.store)
        first = next(batches)
        chunks = formats.stream(first.schema, chain([first], batches), format)
        return StreamingResponse(chunks, **_labels("results", format))

    return router
