"""The running aggregator: its settings, and the parts that the API and the pages share."""

import secrets
import shutil
import threading
from dataclasses import dataclass
from pathlib import Path

import structlog
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from macbench_aggregator.ingest import upkeep
from macbench_aggregator.ingest.admission import Admission, Refusal, Sender
from macbench_aggregator.ingest.arrival import prepare
from macbench_aggregator.ingest.writer import Writer
from macbench_aggregator.owner import server_file
from macbench_aggregator.ranking.medians import Medians
from macbench_aggregator.store import backups, database, ledger
from macbench_shared import paths
from macbench_shared.contract.envelope import MAX_ENVELOPE_BYTES, InvalidEnvelope, NewerSchema
from macbench_shared.errors import UserError

INBOX_SECONDS = 0.5

log = structlog.get_logger()


@dataclass(frozen=True)
class Options:
    rate_limit: bool = True
    upload_tokens: tuple[str, ...] = ()
    private: bool = False
    public_url: str | None = None
    memory_mb: int = database.DEFAULT_MEMORY_MB
    free_floor_mb: int = database.DEFAULT_FREE_FLOOR_MB
    # Whether it is for synthetic reports. None takes the store as it is, for a short command.
    rehearsal: bool | None = False


def _is_rehearsal(store: database.Store, asked: bool | None) -> bool:
    """A rehearsal marks an empty store for good, so that its reports never reach a real board."""
    with store.reading() as db:
        marked, has_data = bool(ledger.fact(db, "rehearsal")), backups.has_data(db)
    if asked in (None, marked):
        return marked
    if marked:
        raise UserError(
            f"{store.path} holds a rehearsal's synthetic reports. Add --rehearsal, "
            "or set another MACBENCH_HOME for real ones."
        )
    if has_data:
        raise UserError(f"{store.path} holds real data. Set another MACBENCH_HOME to rehearse.")
    with store.writing() as db:
        ledger.set_fact(db, "rehearsal", "yes")
    return True


class Metrics:
    def __init__(self, writer: Writer) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.uploads = Counter(
            "macbench_uploads", "Uploads, by result", ["result"], registry=registry
        )
        self.upload_seconds = Histogram(
            "macbench_upload_seconds", "From request to commit", registry=registry
        )
        queue = Gauge("macbench_queue_reports", "Waiting for the writer", registry=registry)
        queue.set_function(lambda: len(writer.waiting))
        free = Gauge("macbench_disk_free_bytes", "Beside the database", registry=registry)
        free.set_function(lambda: shutil.disk_usage(paths.folder("server")).free)


class Service:
    """Make one only while holding the owner's lock: see `owner`."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.store = database.Store(
            server_file("macbench.duckdb"), options.memory_mb, options.free_floor_mb
        )
        try:
            self.rehearsal = _is_rehearsal(self.store, options.rehearsal)
            upkeep.rebuild_if_outdated(self.store)
        except BaseException:
            self.store.close()
            raise
        secret = server_file("operator.secret")
        if not secret.exists() or not secret.read_bytes().strip():
            paths.write_whole(secret, secrets.token_urlsafe(32).encode())
        self.operator_secret = secret.read_text(encoding="utf-8").strip()
        self.admission = Admission(options.upload_tokens, options.private, options.rate_limit)
        self.medians = Medians(self.store)
        self.writer = Writer(self.store, self.admission)
        self.metrics = Metrics(self.writer)
        self._inbox_lock, self._closing = threading.Lock(), threading.Event()
        # Reports of a newer schema stay in the inbox, until an upgraded server starts.
        self._too_new: set[Path] = set()
        self._inbox_thread = threading.Thread(target=self._watch_inbox, daemon=True)
        self._inbox_thread.start()

    def read_inbox(self) -> None:
        """Store what the agent on this machine left. A file goes only after its commit."""
        with self._inbox_lock:
            for file in sorted(set(paths.inbox().glob("*.json")) - self._too_new):
                try:
                    with file.open("rb") as opened:
                        body = opened.read(MAX_ENVELOPE_BYTES + 1)
                    self.writer.submit(prepare(body, Sender(unlimited=True))).result()
                    file.unlink()
                except NewerSchema as error:
                    log.warning("inbox_waits", file=file.name, cause=str(error))
                    self._too_new.add(file)
                except (InvalidEnvelope, Refusal) as error:
                    log.warning("inbox_refused", file=file.name, cause=str(error))
                    file.replace(file.with_suffix(".refused"))

    def close(self) -> None:
        self._closing.set()
        self._inbox_thread.join()
        self.writer.close()
        self.store.close()

    def _watch_inbox(self) -> None:
        pause = 0.0
        while not self._closing.wait(pause):
            try:
                self.read_inbox()
                pause = INBOX_SECONDS
            except (OSError, database.Unavailable) as error:
                log.warning("inbox_waits", cause=str(error))
                pause = 20 * INBOX_SECONDS
