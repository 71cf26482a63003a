"""Uploading, fetching and withdrawing reports."""

import asyncio
import time
from typing import Annotated, Any

import structlog
from fastapi import APIRouter, Path, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse

from macbench_aggregator.api.views import answer
from macbench_aggregator.exports import formats
from macbench_aggregator.ingest import moderation
from macbench_aggregator.ingest.admission import Refusal, Sender
from macbench_aggregator.ingest.arrival import prepare
from macbench_aggregator.service import Service
from macbench_aggregator.store.database import Unavailable
from macbench_aggregator.views import report as report_view
from macbench_shared.contract import withdrawal
from macbench_shared.contract.envelope import MAX_ENVELOPE_BYTES, open_report
from macbench_shared.errors import UserError

ENVELOPE_BODY: dict[str, Any] = {
    "requestBody": {
        "required": True,
        "description": "A DSSE envelope: see docs/format.md.",
        "content": {
            "application/json": {
                "schema": {"type": "object", "required": ["payload", "payloadType", "signatures"]}
            }
        },
    }
}
UPLOAD_ANSWERS: dict[int | str, dict[str, Any]] = {
    200: {"description": "Known already"},
    201: {"description": "Stored; `held` gives the reason if it is kept out of the ranking"},
    400: {"description": "Not a valid, correctly signed report"},
    401: {"description": "This server needs an upload token"},
    403: {"description": "The key is banned"},
    410: {"description": "It was withdrawn"},
    413: {"description": f"Over {MAX_ENVELOPE_BYTES} bytes"},
    429: {"description": "Over a rate; see Retry-After"},
    503: {"description": "Busy, or the disk is full; see Retry-After"},
}

ReportId = Annotated[str, Path(max_length=100)]

log = structlog.get_logger()


async def receive(service: Service, request: Request, sender: Sender) -> Response:
    arrival = await run_in_threadpool(prepare, await request.body(), sender)
    stored = await asyncio.wrap_future(service.writer.submit(arrival))
    result = "known" if not stored.new else "held" if stored.held else "stored"
    service.metrics.uploads.labels(result).inc()
    log.info("upload", id=stored.id, result=result, held=stored.held)
    base = service.options.public_url or str(request.base_url).rstrip("/")
    fields = {"id": stored.id, "url": f"{base}/report?id={stored.id}"}
    extra = {"new": stored.new, "held": stored.held, "notice": stored.notice}
    return JSONResponse(fields | extra, 201 if stored.new else 200)


def routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/reports", tags=["reports"])

    def admit(request: Request) -> Sender:
        # A header of its own leaves Authorization free for a proxy's password.
        token = request.headers.get("X-Macbench-Token") or bearer(request)
        return service.admission.admit(request.client.host if request.client else "", token)

    @router.post("", status_code=201, openapi_extra=ENVELOPE_BODY, responses=UPLOAD_ANSWERS)
    async def upload(request: Request) -> Response:
        """Store a signed report. The answer comes after the commit."""
        started = time.monotonic()
        try:
            response = await receive(service, request, admit(request))
        except UserError as error:
            limited = isinstance(error, Refusal) and error.status == 429
            result = (
                "busy" if isinstance(error, Unavailable) else "limited" if limited else "refused"
            )
            service.metrics.uploads.labels(result).inc()
            if result == "refused":
                log.info("upload", result=result, cause=str(error))
            raise
        service.metrics.upload_seconds.observe(time.monotonic() - started)
        return response

    @router.get("/{id}")
    def envelope(id: ReportId) -> Response:
        """The envelope, which still verifies."""
        kept = report_view.fetch(service.store, id)
        return Response(kept.envelope, media_type="application/json")

    @router.get("/{id}/standing")
    def standing(id: ReportId, format: formats.Format = "json") -> Response:
        """Where each result stands among machines with the same hardware."""
        report = open_report(report_view.fetch(service.store, id).envelope).report
        rows = report_view.placings(service.medians.of, report)
        return answer("standing", report_view.Placing, rows, format)

    @router.post("/{id}/withdrawal", openapi_extra=ENVELOPE_BODY)
    async def withdraw(id: ReportId, request: Request) -> dict[str, str]:
        """Delete a report, at a request signed by its own key."""
        admit(request)
        wish = await run_in_threadpool(withdrawal.verify, await request.body())
        if wish.report_id != id:
            raise UserError("The signed request names another report.")
        await run_in_threadpool(moderation.withdraw, service.store, wish)
        log.info("withdrawn", id=id)
        return {"id": id}

    return router


def bearer(request: Request) -> str | None:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    return secret if scheme.lower() == "bearer" else None
