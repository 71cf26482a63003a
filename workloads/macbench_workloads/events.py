"""How a worker tells the agent what happens: one JSON line an event, in a file of its own."""

import json
import threading
from pathlib import Path

from macbench_shared.catalogue.failures import Failure


class TrialFailed(Exception):
    def __init__(self, status: Failure, detail: str) -> None:
        super().__init__(detail)
        self.status = status


class Mistake(TrialFailed):
    """The user's own file is at fault, so no other case would fare better."""

    def __init__(self, detail: str) -> None:
        super().__init__("crashed", detail)


class Events:
    def __init__(self, path: Path) -> None:
        self._file = path.open("a", encoding="utf-8", buffering=1)
        self._lock = threading.Lock()

    def send(self, event: str, **fields: object) -> None:
        with self._lock:
            self._file.write(json.dumps({"event": event, **fields}) + "\n")
