"""A group's machines, and their speed over time."""

from typing import Annotated

from fastapi import APIRouter, Path, Response

from macbench_aggregator.api.views import answer
from macbench_aggregator.exports.formats import Format
from macbench_aggregator.service import Service
from macbench_aggregator.views import fleet

Group = Annotated[str, Path(max_length=100)]


def routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/fleet", tags=["answers"])

    @router.get("/{group}")
    def machines(group: Group, format: Format = "json") -> Response:
        """A group's machines, and which got slower or lag their twins."""
        return answer("fleet", fleet.FleetMachine, fleet.of(service.medians, group)[0], format)

    @router.get("/{group}/history")
    def history(group: Group, format: Format = "json") -> Response:
        """A group's speed over time, with upgrades."""
        return answer("history", fleet.FleetPoint, fleet.of(service.medians, group)[1], format)

    return router
