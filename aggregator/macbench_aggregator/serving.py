"""Running the aggregator: as a server, or briefly for one command."""

import contextlib
import errno
import gc
import logging
import socket
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import structlog
import uvicorn

from macbench_aggregator import api
from macbench_aggregator.owner import ownership, server_file
from macbench_aggregator.service import Options, Service
from macbench_shared import paths
from macbench_shared.errors import UserError

# How long open requests get to finish after SIGTERM. Queued reports are stored regardless.
DRAIN_SECONDS = 10
MAX_WEBSOCKET_BYTES = 2**20


def serve(
    host: str, port: int, proxies: Sequence[str], options: Options, announce: Callable[[str], None]
) -> None:
    from macbench_aggregator import pages

    # What was imported lasts, and each full collection would hold up uploads to walk it.
    gc.freeze()
    _set_up_logs(logging.INFO)
    with _listen(host, port) as listener, ownership() as other:
        if other:
            raise UserError(
                f"A server is already serving this data at {other}. Stop it, or set MACBENCH_HOME."
            )
        with contextlib.closing(Service(options)) as service:
            site = pages.Site(service)
            app = api.create(service, lifespan=site.lifespan)
            # Unlike a mount, this leaves the API its own 404 and 405.
            app.router.default = site
            address = _address(listener)
            paths.write_whole(server_file("address"), address.encode())
            announce(address)
            with contextlib.suppress(KeyboardInterrupt):
                _server(app, proxies).run([listener])


@contextlib.contextmanager
def briefly() -> Iterator[str]:
    """The API alone, on a port of its own, for one command that owns the database."""
    _set_up_logs(logging.WARNING)
    options = Options(rehearsal=None)
    with _listen("127.0.0.1", 0) as listener, contextlib.closing(Service(options)) as service:
        server, address = _server(api.create(service), ()), _address(listener)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield address
        finally:
            server.should_exit = True
            thread.join()


def _server(app: Any, proxies: Sequence[str]) -> uvicorn.Server:
    return uvicorn.Server(
        uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            proxy_headers=bool(proxies),
            forwarded_allow_ips=list(proxies),
            timeout_graceful_shutdown=DRAIN_SECONDS,
            ws_max_size=MAX_WEBSOCKET_BYTES,
        )
    )


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        busy = error.errno == errno.EADDRINUSE
        cause = "the port is already in use" if busy else error.strerror
        raise UserError(
            f"Cannot listen on {host} port {port}: {cause}. Choose another with --port or --host."
        ) from error
    # Connections inherit this. Without it, each small answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _set_up_logs(level: int) -> None:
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
