"""What only the operator may do. Behind a proxy every request is local, so it takes a secret."""

from pathlib import Path
from typing import Annotated

import structlog
from fastapi import APIRouter, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from macbench_aggregator.api.reports import bearer, receive
from macbench_aggregator.imports import prices, published
from macbench_aggregator.ingest import moderation, upkeep
from macbench_aggregator.ingest.admission import Origin, Refusal, Sender, same_secret
from macbench_aggregator.service import Service
from macbench_aggregator.store import backups, ledger
from macbench_shared.contract.record import Detail, Name, first_problem

_ORIGIN = TypeAdapter(Origin)

log = structlog.get_logger()


class Ruling(BaseModel):
    action: moderation.Action
    subjects: Annotated[list[Name], Field(min_length=1)]
    reason: Detail | None = None


def routes(service: Service) -> APIRouter:
    async def authorise(request: Request) -> None:
        if not same_secret(bearer(request), service.operator_secret):
            raise Refusal(401, "This needs the operator's secret. Use macbench-server on the host.")

    router = APIRouter(
        prefix="/operator", dependencies=[Depends(authorise)], include_in_schema=False
    )
    store = service.store

    @router.post("/inbox")
    def read_inbox() -> None:
        service.read_inbox()

    @router.post("/reports")
    async def import_report(
        request: Request, approved: bool = False, origin: str | None = None
    ) -> Response:
        """`origin` is JSON. A report that has one, or is `approved`, is not judged again."""
        try:
            settled = _ORIGIN.validate_json(origin or "{}") if origin or approved else None
        except ValidationError as error:
            raise Refusal(
                422, f"The report's origin is not valid: {first_problem(error)}."
            ) from None
        return await receive(service, request, Sender(unlimited=True, origin=settled))

    @router.post("/published")
    async def import_published(request: Request) -> tuple[int, int, list[str]]:
        return await run_in_threadpool(published.add, store, await request.body())

    @router.post("/prices")
    async def import_prices(request: Request) -> tuple[int, int, list[str]]:
        return await run_in_threadpool(prices.add, store, await request.body())

    @router.get("/held")
    def held() -> list[moderation.Held]:
        return moderation.held(store)

    @router.get("/decisions")
    def decisions() -> list[ledger.Decision]:
        with store.reading() as db:
            return ledger.decisions(db)

    @router.post("/decisions")
    def decide(ruling: Ruling) -> list[moderation.Effect]:
        effects = moderation.decide(store, ruling.action, ruling.subjects, ruling.reason)
        log.info("decision", action=ruling.action, subjects=len(ruling.subjects))
        return effects

    @router.post("/backup")
    def backup(folder: Path) -> int:
        return backups.write(store, folder)

    @router.post("/restore")
    def restore(folder: Path, force: bool) -> upkeep.Restored:
        return upkeep.restore(store, folder, force)

    @router.post("/rebuild")
    def rebuild() -> tuple[int, list[str]]:
        return upkeep.rebuild(store)

    @router.post("/snapshot")
    def snapshot(folder: Path) -> int:
        from macbench_aggregator.exports.snapshot import write

        return write(store, folder)

    return router
