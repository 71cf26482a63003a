"""All that the agent asks of a machine. The defaults suit a PC, whose GPUs are NVIDIA's."""

import contextlib
import hashlib
import json
import os
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import psutil

from macbench_agent.machine.platforms import shell
from macbench_agent.machine.platforms.nvidia import Card, Driver
from macbench_shared.contract.machine import Fingerprint, Gpu, Software
from macbench_shared.contract.report import Thermal

# The joules used since the meter was made, if known.
EnergyMeter = Callable[[], float | None]


class Platform(ABC):
    # A pretend machine, whose reports must never be ranked.
    synthetic = False
    uses_glibc = False
    nvidia = Driver()
    # Keeps the machine awake for as long as the command that follows it runs.
    awake_command: tuple[str, ...]
    output_of = staticmethod(shell.output_of)
    # A clock that goes on while the machine sleeps.
    now = staticmethod(time.time)

    @abstractmethod
    def fingerprint(self, software: Software | None = None) -> Fingerprint: ...

    @abstractmethod
    def hardware_identity(self) -> str:
        """Differs between machines that share a home or were cloned from one disk."""

    @abstractmethod
    def power_state(self) -> tuple[bool | None, bool | None]:
        """Whether the machine is on mains power, and whether it is in a low-power mode."""

    @cached_property
    def local_name(self) -> str:
        """Names this machine's files under the home. It is never put in a report."""
        identity = os.environ.get("MACBENCH_MACHINE_ID") or self.hardware_identity()
        return hashlib.sha256(identity.encode()).hexdigest()[:16]

    @cached_property
    def processor(self) -> dict[str, Any]:
        """py-cpuinfo's answer. It can hang, so it runs as a command, under a time limit."""
        answer = self.output_of(sys.executable, "-P", "-m", "cpuinfo", "--json")
        return json.loads(answer) if answer.startswith("{") else {}

    @property
    def has_bfloat16(self) -> bool:
        return not {"avx512_bf16", "amx_bf16"}.isdisjoint(self.processor.get("flags", ()))

    def capture(self) -> dict[str, str]:
        """The redacted output of system commands, by file name, for a bug report."""
        return {}

    def card(self, gpu_index: int | None) -> Card | None:
        cards = self.nvidia.cards
        return cards[gpu_index] if cards and gpu_index is not None else None

    def has_driverless_card(self) -> bool:
        return False

    def gpu_features(self, gpu: Gpu) -> set[str]:
        """What tuning may try. TF32 and bfloat16 came with Ampere, compute capability 8."""
        since_ampere = {"tf32", "bfloat16"} if float(gpu.compute_capability or 0) >= 8 else set()
        return {"xla", "dynamic_loss_scale"} | since_ampere

    def cpu_load(self) -> float:
        """Over the next half second."""
        return min(psutil.cpu_percent(0.5) / 100, 1.0)

    def gpu_load(self, card: Card | None) -> float | None:
        return card.load() if card else None

    def thermal(self, card: Card | None) -> Thermal | None:
        return card.thermal() if card else None

    def energy_meter(self, device: str, card: Card | None) -> EnergyMeter:
        before = card and card.joules()
        return lambda: after - before if card and before and (after := card.joules()) else None

    def room_bytes(self) -> int:
        """The memory that a worker can get."""
        return psutil.virtual_memory().available

    def swap_bytes(self) -> int:
        return psutil.swap_memory().used

    def processes_of(self, worker: psutil.Process) -> list[psutil.Process]:
        return [worker]

    @contextlib.contextmanager
    def awake(self) -> Iterator[None]:
        """Keep the machine from sleeping. `cat` ends with its input, however the agent dies."""
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):
                keeper = subprocess.Popen(
                    [*self.awake_command, "cat"],
                    stdin=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )
                stack.enter_context(keeper)
            yield
