"""The figures that /metrics gives to Prometheus."""

import shutil
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from macbench_aggregator.ingest.writer import Writer


class Metrics:
    def __init__(self, writer: Writer, folder: Path) -> None:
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
        free.set_function(lambda: shutil.disk_usage(folder).free)
