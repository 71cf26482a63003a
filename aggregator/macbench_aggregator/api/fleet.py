"""A group's machines, what needs attention among them, and their speed over time."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Response

from macbench_aggregator.api.views import answer, documented
from macbench_aggregator.exports.formats import Format
from macbench_aggregator.service import Service
from macbench_aggregator.views import fleet

Group = Annotated[str, Path(max_length=100)]
Case = Annotated[str | None, Query(max_length=300, description="Only the case of this name")]


def routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/fleet", tags=["answers"])

    @router.get("/{group}", responses=documented(fleet.FleetMachine))
    def machines(group: Group, format: Format = "json") -> Response:
        """A group's machines by name, each with its worst trouble."""
        rows = fleet.of(service.medians, group).machines
        return answer("fleet", fleet.FleetMachine, rows, format)

    @router.get("/{group}/attention", responses=documented(fleet.Attention))
    def attention(group: Group, format: Format = "json") -> Response:
        """What needs attention, worst first. Empty when all is well."""
        rows = fleet.of(service.medians, group).attention
        return answer("attention", fleet.Attention, rows, format)

    @router.get("/{group}/history", responses=documented(fleet.FleetPoint))
    def history(group: Group, case: Case = None, format: Format = "json") -> Response:
        """The speeds in each machine's last 100 reports, with upgrades."""
        rows = fleet.history(service.store, group, case)
        return answer("history", fleet.FleetPoint, rows, format)

    return router
