"""Which of the machine's devices a run measures."""

import re
from dataclasses import dataclass

from macbench_shared.catalogue.backends import BACKENDS
from macbench_shared.contract.machine import Fingerprint
from macbench_shared.errors import UserError


@dataclass(frozen=True)
class Devices:
    # A place in the fingerprint's GPUs, or None for the CPU.
    indexes: tuple[int | None, ...]
    notice: str | None = None


def choose_devices(text: str | None, fingerprint: Fingerprint, backend: str) -> Devices:
    gpus, os, spec = fingerprint.machine.gpus, fingerprint.system.os, BACKENDS[backend]
    vendors = spec.gpu_vendors if os != "windows" or spec.gpu_on_windows else ()
    usable = [index for index, gpu in enumerate(gpus) if gpu.vendor in vendors]
    why = "No usable GPU was found"
    if any(gpu.vendor != "other" for gpu in gpus):
        why = f"{backend} cannot use this GPU on {os} (--backend torch can)"
    if text is None:
        if usable:
            return Devices((usable[0], None))
        return Devices((None,), f"{why}, so only the CPU is measured.")
    choice = re.fullmatch(r"cpu|gpu(?::([0-9]{1,3}))?", text.strip().lower())
    if not choice:
        raise UserError(f"Unknown device {text[:40]!r}. Use cpu, gpu or gpu:N.")
    if choice[0] == "cpu":
        return Devices((None,))
    if not usable:
        raise UserError(f"{why}. Use --device cpu, or run `macbench-agent doctor`.")
    index = int(choice[1] or usable[0])
    if index not in usable:
        known = ", ".join(f"gpu:{i} ({gpus[i].name})" for i in usable)
        raise UserError(f"There is no gpu:{index}. This machine has {known}.")
    return Devices((index,))
