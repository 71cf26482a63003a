"""Where an upload is verified: on the spot, or in a rush by helper processes on other cores."""

import asyncio
import gc
import os
import signal
from collections import deque
from collections.abc import Callable, Sequence
from typing import TypeVar

import structlog
from anyio import to_process, to_thread

from macbench_aggregator.ingest.admission import Sender
from macbench_aggregator.ingest.arrival import Arrival, arrival_of, prepare
from macbench_shared.contract.envelope import open_report

# A usual report is verified in two milliseconds, less than a hand-over to a thread is worth.
USUAL_BYTES = 128 * 2**10
# So many uploads under way make a rush. A server that never sees one starts no helper.
RUSH = 8
# More would wait for the server's own share of each upload.
HELPERS = 2
BATCH = 16
# Beyond this the server verifies on the spot again, which keeps it from reading more requests.
MAX_BACKLOG = 256

Upload = tuple[bytes, Sender]
Value = TypeVar("Value")

log = structlog.get_logger()


class Verifiers:
    """For use from one event loop. The helpers end with it, or with this process."""

    def __init__(self, unwritten: Callable[[], int]) -> None:
        self._unwritten = unwritten
        self._backlog: deque[tuple[Upload, asyncio.Future[Arrival | Exception]]] = deque()
        self._feeders: list[asyncio.Task[None]] = []
        # The helpers start as `python -m`, which would import from the working directory.
        os.environ["PYTHONSAFEPATH"] = "1"

    def in_a_rush(self) -> bool:
        """Any thread may ask."""
        return any(not task.done() for task in self._feeders) or self._unwritten() >= RUSH

    async def prepare(self, body: bytes, sender: Sender) -> Arrival:
        if len(body) > USUAL_BYTES:
            return await to_thread.run_sync(prepare, body, sender)
        if not self.in_a_rush() or len(self._backlog) >= MAX_BACKLOG:
            return prepare(body, sender)
        future = asyncio.get_running_loop().create_future()
        self._backlog.append(((body, sender), future))
        self._feeders = [task for task in self._feeders if not task.done()]
        if len(self._feeders) < HELPERS:
            self._feeders.append(asyncio.create_task(self._feed()))
        outcome: Arrival | Exception = await future
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def _feed(self) -> None:
        while self._backlog:
            batch = [self._backlog.popleft() for _ in range(min(BATCH, len(self._backlog)))]
            uploads = [upload for upload, _ in batch]
            try:
                outcomes = await to_process.run_sync(_help, uploads)
            except Exception as error:
                log.warning("helper_failed", cause=repr(error))
                outcomes = await to_thread.run_sync(_prepare_each, uploads)
            for (_, future), outcome in zip(batch, outcomes, strict=True):
                if not future.cancelled():
                    future.set_result(outcome)


def _help(uploads: Sequence[Upload]) -> list[Arrival | Exception]:
    # Ctrl-C reaches every process of the terminal, and the server still has uploads to finish.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Reports free their own objects; only a refusal's traceback leaves a cycle.
    gc.set_threshold(20_000)
    return _prepare_each(uploads)


def _prepare_each(uploads: Sequence[Upload]) -> list[Arrival | Exception]:
    """Stage by stage, which keeps each one's code in the processor's cache and saves a tenth."""
    opened = [(_attempt(open_report, body), sender) for body, sender in uploads]
    return [
        signed if isinstance(signed, Exception) else _attempt(arrival_of, signed, sender)
        for signed, sender in opened
    ]


def _attempt(stage: Callable[..., Value], *arguments: object) -> Value | Exception:
    """One upload's failure is not that of its batch."""
    try:
        return stage(*arguments)
    except Exception as error:
        return error
