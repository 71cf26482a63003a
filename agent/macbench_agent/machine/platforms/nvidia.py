"""NVIDIA cards through NVML. Any call may be refused, so each is guarded by itself."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pynvml

from macbench_shared.contract.machine import Gpu
from macbench_shared.contract.record import printable
from macbench_shared.contract.report import Thermal

# nvmlClocksThrottleReasonSwThermalSlowdown and HwThermalSlowdown.
_THERMAL_SLOWDOWN = 0x20 | 0x40


@dataclass(frozen=True)
class Card:
    gpu: Gpu
    driver: "Driver"
    handle: Any
    # The CUDA_VISIBLE_DEVICES that shows this card alone. It never leaves the machine.
    selector: str

    def load(self) -> float | None:
        rates = self.driver.ask("nvmlDeviceGetUtilizationRates", self.handle)
        return None if rates is None else min(int(rates.gpu) / 100, 1.0)

    def joules(self) -> float | None:
        """A running total since the driver loaded."""
        millijoules = self.driver.ask("nvmlDeviceGetTotalEnergyConsumption", self.handle)
        return millijoules / 1000 if millijoules else None

    def watts(self) -> float | None:
        milliwatts = self.driver.ask("nvmlDeviceGetPowerUsage", self.handle)
        return milliwatts / 1000 if milliwatts else None

    def thermal(self) -> Thermal | None:
        reasons = self.driver.ask("nvmlDeviceGetCurrentClocksThrottleReasons", self.handle)
        return None if reasons is None else "heavy" if reasons & _THERMAL_SLOWDOWN else "nominal"


@dataclass
class Driver:
    nvml: Any = pynvml

    def ask(self, call: str, *arguments: object) -> Any:
        try:
            return getattr(self.nvml, call)(*arguments)
        except (pynvml.NVMLError, UnicodeDecodeError):
            return None

    @cached_property
    def version(self) -> str | None:
        self.ask("nvmlInit")
        return printable(self.ask("nvmlSystemGetDriverVersion") or "") or None

    @cached_property
    def cards(self) -> list[Card]:
        """The cards that this process may use. NVML itself ignores CUDA_VISIBLE_DEVICES."""
        self.ask("nvmlInit")
        indexes = range(self.ask("nvmlDeviceGetCount") or 0)
        handles = {str(index): self.ask("nvmlDeviceGetHandleByIndex", index) for index in indexes}
        handles = {index: handle for index, handle in handles.items() if handle is not None}
        cards = []
        for entry in os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(handles)).split(","):
            handle = self._selected(entry.strip(), handles)
            # CUDA too stops at the first entry that names no card.
            if handle is None:
                break
            cards.append(Card(self._describe(handle), self, handle, entry.strip()))
        return cards

    def _selected(self, entry: str, handles: dict[str, Any]) -> Any:
        for index, handle in handles.items():
            uuid = self.ask("nvmlDeviceGetUUID", handle) or ""
            if entry == index or (entry.startswith("GPU-") and uuid.startswith(entry)):
                return handle
            if entry.startswith("MIG-") and self._has_slices(handle):
                return handle
        return None

    def _has_slices(self, handle: Any) -> bool:
        return bool((self.ask("nvmlDeviceGetMigMode", handle) or [0])[0])

    def _describe(self, handle: Any) -> Gpu:
        # WSL2's driver 555 returns a name that is not UTF-8.
        name = printable(self.ask("nvmlDeviceGetName", handle) or "") or "NVIDIA GPU (name unknown)"
        memory, unified, partition = None, False, self._has_slices(handle)
        try:
            memory = int(self.nvml.nvmlDeviceGetMemoryInfo(handle).total) or None
        except pynvml.NVMLError as error:
            partition |= error.value == pynvml.NVML_ERROR_NO_PERMISSION
            # GB10 shares the system's memory.
            unified = error.value == pynvml.NVML_ERROR_NOT_SUPPORTED
        if partition:
            piece = self.ask("nvmlDeviceGetMigDeviceHandleByIndex", handle, 0)
            own = None if piece is None else self.ask("nvmlDeviceGetMemoryInfo", piece)
            memory = None if own is None else int(own.total)
        capability = self.ask("nvmlDeviceGetCudaComputeCapability", handle)
        return Gpu(
            name=name,
            vendor="nvidia",
            memory_bytes=memory,
            unified_memory=unified,
            partition=partition,
            compute_capability="{}.{}".format(*capability) if capability else None,
        )
