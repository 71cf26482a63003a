"""This process's link to the agent: sending messages, ending the script, and never harming it."""

from __future__ import annotations

import atexit
import contextlib
import functools
import hashlib
import json
import os
import platform
import signal
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar, cast

from macbench_observer import MESSAGES_FILE, STOP_FILE, WHOLE_FILE, shared_file
from macbench_observer.messages import Broken, Interrupted, Program

Function = TypeVar("Function", bound=Callable[..., Any])

# A script that catches KeyboardInterrupt this many times, and trains on, is left to run.
MAX_INTERRUPTIONS = 3

# Read now, because a script may clear its environment.
_MESSAGES, _STOP, _WHOLE = (Path(shared_file(n)) for n in (MESSAGES_FILE, STOP_FILE, WHOLE_FILE))


class _State:
    is_broken = False
    # Keras on PyTorch uses DataLoaders and modules too, but is observed through `fit`.
    is_inside_keras = False
    interruptions = 0
    saves_in_progress = 0


state = _State()
_saves_changed = threading.Condition()


def send(message: Any) -> None:
    """One write of one line, so that the lines of several processes do not mix."""
    fields = json.dumps(asdict(message), default=str, skipkeys=True)
    line = f"{os.getpid()} {type(message).__name__} {fields}\n"
    with contextlib.suppress(OSError), _MESSAGES.open("ab", buffering=0) as file:
        file.write(line.encode())


def harmless(function: Function) -> Function:
    """An error in the observer ends the observing, and never the user's training."""

    @functools.wraps(function)
    def guarded(*arguments: Any, **keywords: Any) -> Any:
        if state.is_broken:
            return None
        try:
            return function(*arguments, **keywords)
        except Exception as error:
            state.is_broken = True
            send(Broken(f"{function.__qualname__}: {type(error).__name__}: {error}"))
            return None

    return cast(Function, guarded)


def program() -> Program:
    return Program(_script(), platform.python_version(), sys.executable, tuple(map(str, sys.path)))


@contextlib.contextmanager
def saving() -> Iterator[None]:
    """Python does not exit while a save is in progress, even one in a daemon thread."""
    with _saves_changed:
        state.saves_in_progress += 1
    try:
        yield
    finally:
        with _saves_changed:
            state.saves_in_progress -= 1
            _saves_changed.notify_all()


def refuse() -> None:
    """End a script that cannot be measured, unless the user asked for the whole run."""
    if not _WHOLE.exists():
        _interrupt()


def stop_if_asked() -> None:
    """Call it only from inside a training step, where this thread cannot be writing a file."""
    if _STOP.exists():
        _interrupt()


def _interrupt() -> None:
    if state.interruptions >= MAX_INTERRUPTIONS:
        return
    if not state.interruptions:
        atexit.register(_wait_for_saves)
        sys.excepthook = _without_our_traceback(sys.excepthook)
    state.interruptions += 1
    send(Interrupted())
    handler = signal.getsignal(signal.SIGINT)
    is_main = threading.current_thread() is threading.main_thread()
    if not (is_main and callable(handler) and handler is not signal.default_int_handler):
        raise KeyboardInterrupt
    # A script's own handler gets one call, because a second Ctrl-C usually means "do not save".
    state.interruptions = MAX_INTERRUPTIONS
    # What the handler raises is the script's own business, so `harmless` must not catch it.
    try:
        handler(signal.SIGINT, sys._getframe())
    except Exception as error:
        raise KeyboardInterrupt from error


def _wait_for_saves() -> None:
    with _saves_changed:
        _saves_changed.wait_for(lambda: not state.saves_in_progress)


def _without_our_traceback(usual: Callable[..., Any]) -> Callable[..., None]:
    def hook(kind: type[BaseException], *details: Any) -> None:
        if not issubclass(kind, KeyboardInterrupt):
            usual(kind, *details)

    return hook


def _script() -> str:
    """The same for each run of a script, whichever environment and arguments it is given."""
    main = sys.modules["__main__"]
    file = getattr(main, "__file__", None)
    if not file:
        arguments = getattr(sys, "orig_argv", [])
        code = arguments[arguments.index("-c") + 1] if "-c" in arguments[:-1] else ""
        return f"python -c {hashlib.sha256(os.fsencode(code)).hexdigest()[:8]}"
    path = Path(file).resolve()
    installed = (Path(sysconfig.get_path(kind)).resolve() for kind in ("scripts", "purelib"))
    if any(map(path.is_relative_to, installed)):
        return str(getattr(main.__spec__, "name", path.name))
    return str(path)
