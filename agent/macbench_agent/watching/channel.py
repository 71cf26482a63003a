"""The folder through which the agent lends its observer to a script, and hears from it."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter

import macbench_observer as observer
from macbench_observer import messages


class Channel:
    def __init__(self, folder: Path, whole: bool) -> None:
        self._folder, self._bytes_read = folder, 0
        package = shutil.copytree(observer.__path__[0], folder / "path" / observer.__name__)
        shutil.copy(package / "startup.py", folder / "path" / "sitecustomize.py")
        (folder / observer.MESSAGES_FILE).touch()
        if whole:
            (folder / observer.WHOLE_FILE).touch()

    def environment(self) -> dict[str, str]:
        """The script's variables. Nothing of macbench but the observer is on its path."""
        entries = filter(None, [str(self._folder / "path"), os.environ.get("PYTHONPATH")])
        ours = {"PYTHONPATH": os.pathsep.join(entries), observer.FOLDER_VARIABLE: str(self._folder)}
        return os.environ | ours

    @property
    def observer_was_loaded(self) -> bool:
        return (self._folder / observer.LOADED_FILE).exists()

    def ask_to_stop(self) -> None:
        """The observer acts on it at the end of a step, when nothing is being written."""
        (self._folder / observer.STOP_FILE).touch()

    def new_messages(self) -> Iterator[tuple[int, object]]:
        """Each with the id of the process that sent it."""
        with (self._folder / observer.MESSAGES_FILE).open("rb") as file:
            file.seek(self._bytes_read)
            while (line := file.readline()).endswith(b"\n"):
                self._bytes_read += len(line)
                # A full disk may have cut a line short, which must not end a run of days.
                with contextlib.suppress(ValueError):
                    pid, name, fields = line.split(b" ", 2)
                    yield int(pid), _parser(name.decode()).validate_python(json.loads(fields))


@cache
def _parser(name: str) -> TypeAdapter[object]:
    return TypeAdapter(getattr(messages, name))
