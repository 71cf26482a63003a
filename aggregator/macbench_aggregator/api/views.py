"""The pages' answers as JSON, CSV, Parquet or Markdown."""

import json
from collections.abc import Sequence
from itertools import chain
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import Field, TypeAdapter

from macbench_aggregator.exports import columns, formats
from macbench_aggregator.imports.published import Published
from macbench_aggregator.service import Service
from macbench_aggregator.views import (
    compare,
    generations,
    hardware,
    leaderboard,
    listings,
    results,
    value,
)
from macbench_aggregator.views.filters import Filters, Text
from macbench_shared.errors import UserError

# Proxies refuse an answer with long headers.
MAX_NOTICE_BYTES = 3000
Name = Annotated[Text, Field(description="A row's hardware, or a name that can mean only one")]


class View(Filters):
    format: formats.Format = "json"


class GenerationsView(View):
    card: list[Text] = Field([], max_length=20, description="The only cards to show")
    baseline: Name | None = None


class CompareView(View):
    hardware: list[Text] = Field(
        min_length=2,
        max_length=compare.MAX_COMPARED,
        description="NAME, or `NAME with 16 GB`. The first is the baseline",
    )


class HardwareView(View):
    name: Name


class EvidenceView(HardwareView):
    page: int = Field(1, ge=1, le=10**6, description=f"Of {hardware.REPORTS_A_PAGE} results")


class ResultsView(results.ResultFilters):
    format: formats.Format = "json"


class ValueView(View):
    price: list[Text] = Field([], max_length=value.MAX_TYPED, description="HARDWARE=PRICE")
    currency: Annotated[str, Field(pattern="^[A-Za-z]{3}$")] = "USD"
    budget: Annotated[float, Field(gt=0)] | None = None


def answer(name: str, kind: type, rows: Sequence[Any], format: formats.Format) -> Response:
    return Response(formats.file(kind, rows, format), **_labels(name, format))


def documented(kind: type) -> dict[int | str, dict[str, Any]]:
    """A route's `responses`: the fields of its rows, and an example."""
    row = TypeAdapter[Any](kind).json_schema()
    known = {name: columns.column(name) for name in row["properties"]}
    for name, field in row["properties"].items():
        field["description"] = known[name].meaning or known[name].header
    example = {name: column.example for name, column in known.items()}
    content = {"schema": {"type": "array", "items": row}, "example": [example]}
    description = "The rows. The example is synthetic, and leaves out fields that are null."
    return {200: {"description": description, "content": {"application/json": content}}}


def _labels(name: str, format: formats.Format) -> dict[str, Any]:
    headers = {"X-Content-Type-Options": "nosniff"}
    if format != "json":
        headers["Content-Disposition"] = f'attachment; filename="{formats.file_name(name, format)}"'
    return {"media_type": formats.MEDIA_TYPES[format], "headers": headers}


def routes(service: Service) -> APIRouter:
    router, medians = APIRouter(tags=["answers"]), service.medians

    def named(names: Sequence[str]) -> list[str]:
        return [listings.resolved(medians, name) for name in names]

    @router.get("/leaderboard", responses=documented(leaderboard.Standing))
    def standings(view: Annotated[View, Query()]) -> Response:
        """Hardware ranked within each workload, device, back end, profile, batch and release."""
        return standings_file(view.format, view)

    @router.get("/export.{format}", responses=documented(leaderboard.Standing))
    def standings_file(format: formats.Format, filters: Annotated[Filters, Query()]) -> Response:
        """The standings as a file."""
        rows = leaderboard.standings(medians.of, filters)
        return answer("standings", leaderboard.Standing, rows, format)

    @router.get("/published", responses=documented(Published))
    def published_elsewhere(view: Annotated[View, Query()]) -> Response:
        """Other people's figures, with their sources. Never ranked."""
        rows = listings.published_figures(medians, view)
        return answer("published", Published, rows, view.format)

    @router.get("/generations", responses=documented(generations.Generation))
    def by_generation(view: Annotated[GenerationsView, Query()]) -> Response:
        """Apple's chips with their gains, and cards beside them, as multiples of a baseline."""
        baseline = view.baseline and listings.the_one(medians, view.baseline)
        rows = generations.generations(medians.of, view, named(view.card), baseline)
        return answer("generations", generations.Generation, rows, view.format)

    @router.get("/compare", responses=documented(compare.Comparison))
    def side_by_side(view: Annotated[CompareView, Query()]) -> Response:
        """Each workload, against the first hardware named."""
        rows = compare.compare(medians.of, view, named(view.hardware))
        return answer("compare", compare.Comparison, rows, view.format)

    @router.get("/compare/curves", responses=documented(compare.CurvePoint))
    def batch_curves(view: Annotated[CompareView, Query()]) -> Response:
        """One workload's speed by batch size."""
        rows = compare.curves(medians.of, view, named(view.hardware))
        return answer("curves", compare.CurvePoint, rows, view.format)

    @router.get("/compare/fits", responses=documented(compare.Fit))
    def largest_batches(view: Annotated[CompareView, Query()]) -> Response:
        """One workload's largest batch, by memory size."""
        rows = compare.fits(medians, view, named(view.hardware))
        return answer("fits", compare.Fit, rows, view.format)

    @router.get("/hardware", responses=documented(leaderboard.Standing))
    def one_hardware(view: Annotated[HardwareView, Query()]) -> Response:
        """One hardware's row on each workload's board."""
        rows = hardware.workloads(medians, view, listings.the_one(medians, view.name))
        return answer("workloads", leaderboard.Standing, rows, view.format)

    @router.get("/hardware/capacity", responses=documented(hardware.Capacity))
    def capacity(view: Annotated[HardwareView, Query()]) -> Response:
        """Which workloads run, and which do not fit, at each size of its memory."""
        rows = hardware.capacities(medians, view, listings.the_one(medians, view.name))
        return answer("capacity", hardware.Capacity, rows, view.format)

    @router.get("/hardware/machines", responses=documented(hardware.Machine))
    def spread(view: Annotated[HardwareView, Query()]) -> Response:
        """The speeds of up to 500 of its machines on one workload."""
        rows = hardware.machines(medians, view, listings.the_one(medians, view.name))
        return answer("machines", hardware.Machine, rows, view.format)

    @router.get("/hardware/reports", responses=documented(hardware.Evidence))
    def evidence(view: Annotated[EvidenceView, Query()]) -> Response:
        """The signed reports behind its figure for one workload, newest first."""
        name = listings.the_one(medians, view.name)
        rows = hardware.evidence(service.store, medians, view, name, view.page)
        return answer("reports", hardware.Evidence, rows, view.format)

    @router.get("/value", responses=documented(value.Value))
    def for_the_money(view: Annotated[ValueView, Query()]) -> Response:
        """Speed for the money and for the watt.

        The header `X-Macbench-Notice` names the prices that match no hardware, or several.
        """
        typed, faults = value.read_entries(view.price)
        if faults:
            raise UserError(faults[0])
        rows, notices = value.value(medians, view, typed, view.currency, view.budget)
        response = answer("value", value.Value, rows, view.format)
        if notices:
            in_ascii = json.dumps(" ".join(notices))[1:-1]
            response.headers["X-Macbench-Notice"] = in_ascii[:MAX_NOTICE_BYTES].strip()
        return response

    @router.get("/results", responses=documented(results.PublishedResult))
    def every_result(view: Annotated[ResultsView, Query()]) -> StreamingResponse:
        """Results in order of arrival, streamed. Page with limit and offset."""
        batches = results.batches(service.store, view.but(hardware=named(view.hardware)))
        first = next(batches)
        chunks = formats.stream(first.schema, chain([first], batches), view.format)
        return StreamingResponse(chunks, **_labels("results", view.format))

    return router
