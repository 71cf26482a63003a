"""The one thread that writes reports: a bounded queue, and one commit for all that waits."""

import queue
import threading
from concurrent.futures import Future

import structlog

from macbench_aggregator.ingest.admission import Admission, Refusal
from macbench_aggregator.ingest.arrival import Arrival
from macbench_aggregator.ingest.intake import Stored, store_batch
from macbench_aggregator.store.database import Store, Unavailable

# A few seconds of work. Beyond it a sender does better to come back.
MAX_WAITING = 1000
MAX_WAITING_BYTES = 32 * 2**20
MAX_BATCH = 250

Entry = tuple[Arrival, Future[Stored]]

log = structlog.get_logger()


class Writer:
    def __init__(self, store: Store, admission: Admission) -> None:
        self._store, self._admission = store, admission
        self._queue: queue.SimpleQueue[Entry | None] = queue.SimpleQueue()
        self._lock, self._closed = threading.Lock(), False
        self.waiting = self._waiting_bytes = 0
        self._thread = threading.Thread(target=self._work, name="writer", daemon=True)
        self._thread.start()

    def submit(self, arrival: Arrival) -> Future[Stored]:
        """The future ends only after the commit."""
        future: Future[Stored] = Future()
        # A sender who hangs up must not cancel what the writer is about to answer.
        future.set_running_or_notify_cancel()
        with self._lock:
            full = self.waiting >= MAX_WAITING or self._waiting_bytes >= MAX_WAITING_BYTES
            if full or self._closed:
                raise Unavailable("The server is busy. Try again shortly.")
            self.waiting += 1
            self._waiting_bytes += len(arrival.packed)
            self._queue.put((arrival, future))
        return future

    def close(self) -> None:
        """Store all that is queued, then stop."""
        with self._lock:
            self._closed = True
            self._queue.put(None)
        self._thread.join()

    def _work(self) -> None:
        while True:
            entries = [self._queue.get()]
            while len(entries) < MAX_BATCH and not self._queue.empty():
                entries.append(self._queue.get())
            if batch := [entry for entry in entries if entry]:
                self._commit(batch)
            if entries[-1] is None:
                return

    def _commit(self, batch: list[Entry]) -> None:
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
        with self._lock:
            self.waiting -= len(batch)
            self._waiting_bytes -= sum(len(arrival.packed) for arrival in arrivals)
        for (_, future), outcome in zip(batch, outcomes, strict=True):
            if isinstance(outcome, Exception):
                future.set_exception(outcome)
            else:
                future.set_result(outcome)
