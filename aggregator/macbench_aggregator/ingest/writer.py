"""The one thread that writes reports: a bounded queue, and one commit for all that waits."""

from concurrent.futures import Future, ThreadPoolExecutor

import structlog

from macbench_aggregator.ingest.admission import Admission, Refusal
from macbench_aggregator.ingest.arrival import Arrival
from macbench_aggregator.ingest.intake import Stored, store_batch
from macbench_aggregator.store.database import Store, Unavailable

# A few seconds of work. Beyond it a contributor does better to come back.
MAX_WAITING = 1000
MAX_WAITING_BYTES = 32 * 2**20
MAX_BATCH = 250

log = structlog.get_logger()


class Writer:
    def __init__(self, store: Store, admission: Admission) -> None:
        self._store, self._admission = store, admission
        # Anyone appends. Only the writer's thread removes, from the front, after a commit.
        self.waiting: list[tuple[Arrival, Future[Stored]]] = []
        self._thread = ThreadPoolExecutor(1, "writer")

    def submit(self, arrival: Arrival) -> Future[Stored]:
        """The future ends only after the commit."""
        sizes = [len(other.packed) for other, _ in self.waiting]
        if len(sizes) >= MAX_WAITING or sum(sizes) >= MAX_WAITING_BYTES:
            raise Unavailable("The server is busy. Try again shortly.")
        future: Future[Stored] = Future()
        # A contributor who hangs up must not cancel what the writer is about to answer.
        future.set_running_or_notify_cancel()
        self.waiting.append((arrival, future))
        self._thread.submit(self._commit)
        return future

    def close(self) -> None:
        """Store all that is waiting, then stop."""
        self._thread.shutdown()

    def _commit(self) -> None:
        if not (batch := self.waiting[:MAX_BATCH]):
            return
        arrivals = [arrival for arrival, _ in batch]
        outcomes: list[Stored | Exception]
        try:
            with self._store.writing() as db:
                outcomes = list(store_batch(db, arrivals, self._admission))
        except Unavailable as error:
            outcomes = [error] * len(batch)
        except Exception:
            log.exception("commit_failed")
            outcomes = [Refusal(503, "The store failed. Try again later.", 30)] * len(batch)
        del self.waiting[: len(batch)]
        for (_, future), outcome in zip(batch, outcomes, strict=True):
            if isinstance(outcome, Exception):
                future.set_exception(outcome)
            else:
                future.set_result(outcome)
