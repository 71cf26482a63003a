"""The Estimate page's answer."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from macbench_aggregator.api.views import answer, documented
from macbench_aggregator.exports import formats
from macbench_aggregator.service import Service
from macbench_aggregator.views.estimate import Estimate, Question, estimates
from macbench_shared.catalogue.language import CONFIGS, MAX_CONFIG_BYTES

_CONFIG_BODY = {
    "required": True,
    "content": {"application/json": {"schema": {"type": "object"}, "example": CONFIGS["qwen3-4b"]}},
}


class EstimateView(Question):
    format: formats.Format = "json"


def routes(service: Service) -> APIRouter:
    router = APIRouter(tags=["answers"])

    def rows(view: EstimateView, config: bytes | None = None) -> Response:
        found = estimates(service.medians, view, view.finetune(config))
        return answer("estimate", Estimate, found, view.format)

    @router.get("/estimate", responses=documented(Estimate))
    def estimate(view: Annotated[EstimateView, Query()]) -> Response:
        """The memory and hours of a fine-tune on each measured machine. An estimate, not a rank."""
        return rows(view)

    @router.post(
        "/estimate", responses=documented(Estimate), openapi_extra={"requestBody": _CONFIG_BODY}
    )
    async def estimate_own(view: Annotated[EstimateView, Query()], request: Request) -> Response:
        """The same for the model whose config.json is the body. Nothing is stored."""
        config = b""
        async for chunk in request.stream():
            config += chunk
            if len(config) > MAX_CONFIG_BYTES:
                break
        return await run_in_threadpool(rows, view, config)

    return router
