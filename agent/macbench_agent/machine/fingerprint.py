"""This machine's fingerprint, live or replayed from a captured folder."""

import sys
from pathlib import Path

from macbench_agent.machine import linux, macos, macos_live, nvidia, windows
from macbench_agent.machine.shell import text_of
from macbench_shared.contract.machine import Fingerprint, Software
from macbench_shared.errors import UserError

SUMMARY_FILE = "fingerprint.json"


def take(software: Software) -> Fingerprint:
    if sys.platform == "darwin":
        found = macos.fingerprint(macos_live.capture())
    else:
        found = windows.fingerprint() if sys.platform == "win32" else linux.fingerprint()
        gpus = tuple(card.gpu for card in nvidia.cards())
        found = Fingerprint(
            machine=found.machine.model_copy(update={"gpus": gpus}),
            system=found.system.model_copy(update={"nvidia_driver": nvidia.driver_version()}),
        )
    return found.model_copy(update={"software": software})


def save_capture(folder: Path, found: Fingerprint) -> None:
    files = macos_live.capture() if found.system.os == "macos" else {}
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in (files | {SUMMARY_FILE: found.model_dump_json(indent=2)}).items():
        (folder / name).write_text(text, encoding="utf-8")


def replay(folder: Path) -> Fingerprint:
    """Parse a Mac's captured output; other systems' captures hold the finished fingerprint."""
    capture = {name: text for name in macos_live.COMMANDS if (text := text_of(folder / name))}
    summary = text_of(folder / SUMMARY_FILE)
    if not capture and not summary:
        raise UserError(
            f"{folder} holds no capture: no system_profiler.json, sysctl.txt or {SUMMARY_FILE}. "
            "Make one with `macbench-agent doctor --capture DIR`."
        )
    try:
        return macos.fingerprint(capture) if capture else Fingerprint.model_validate_json(summary)
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise UserError(
            f"The capture in {folder} is damaged ({str(error).splitlines()[0]}). Capture it again."
        ) from error
