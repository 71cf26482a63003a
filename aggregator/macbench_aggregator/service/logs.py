"""The server's log."""

import logging
import sys
from typing import Any

import structlog


def set_up_logs(level: int) -> None:
    """One JSON object a line, on standard error."""
    steps: list[Any] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("iso"),
        structlog.processors.format_exc_info,
    ]
    as_json = structlog.processors.JSONRenderer()
    structlog.configure(
        [*steps, as_json],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
    handler = logging.StreamHandler()
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(as_json, foreign_pre_chain=steps))
    # uvicorn names the client in every access line, and at INFO for every websocket. Streamlit
    # sets these loggers' levels again when it starts, but leaves their filters.
    for name in ("uvicorn", "uvicorn.access", "uvicorn.error", "websockets"):
        logger = logging.getLogger(name)
        logger.addFilter(lambda record: record.levelno >= logging.WARNING)
        logger.handlers, logger.propagate = [handler], False
