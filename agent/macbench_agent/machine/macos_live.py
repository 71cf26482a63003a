"""The few calls that need a real Mac. `macos` parses what they return."""

import ctypes
import json
import re
from typing import Any

from macbench_agent.machine.macos import Capture
from macbench_agent.machine.shell import output_of
from macbench_shared.contract.report import Thermal

COMMANDS = {
    "system_profiler.json": "/usr/sbin/system_profiler -json SPHardwareDataType SPDisplaysDataType",
    "sysctl.txt": "/usr/sbin/sysctl hw machdep.cpu.brand_string vm.swapusage"
    " kern.hv_vmm_present sysctl.proc_translated",
    "sw_vers.txt": "/usr/bin/sw_vers",
    "pmset_g.txt": "/usr/bin/pmset -g",
    "pmset_batt.txt": "/usr/bin/pmset -g batt",
    "ioreg.txt": "/usr/sbin/ioreg -r -d 1 -w 0 -c AGXAccelerator",
}
# Allow-lists. All else is dropped as it is read: serials, UUIDs, monitors, names of programs.
_PROFILER_KEYS = re.compile(
    r"chip_type|cpu_type|machine_(model|name)|number_processors|physical_memory"
    r"|sppci_(model|cores)|spdisplays_(vendor|vram|mtlgpufamilysupport|metalfamily)"
)
_LINES = {
    "sysctl.txt": r"hw\.(model|memsize|(physical|logical)cpu|nperflevels|optional\.arm64"
    r"|perflevel\d+\.(name|physicalcpu)):|machdep\.cpu\.brand_string:|vm\.swapusage:"
    r"|kern\.hv_vmm_present:|sysctl\.proc_translated:",
    "sw_vers.txt": r"(Product|Build)",
    "pmset_g.txt": r"\s*(low)?powermode\s",
    "pmset_batt.txt": r"Now drawing from",
    "ioreg.txt": r'[\s|]*"(model|gpu-core-count|PerformanceStatistics)" =',
}
# The levels of libkern/OSThermalNotification.h.
_THERMAL: tuple[Thermal, ...] = ("nominal", "moderate", "heavy", "critical", "critical")


def capture(*files: str) -> Capture:
    """The redacted output of these commands, or of all. One that failed is left out."""
    outputs = {name: output_of(*COMMANDS[name].split()) for name in files or COMMANDS}
    return {name: kept for name, text in outputs.items() if (kept := redact(name, text))}


def redact(name: str, text: str) -> str:
    if name in _LINES:
        return "".join(f"{line}\n" for line in text.splitlines() if re.match(_LINES[name], line))
    try:
        sections: dict[str, list[dict[str, Any]]] = json.loads(text)
    except ValueError:
        return ""
    kept = {
        section: [{k: v for k, v in item.items() if _PROFILER_KEYS.fullmatch(k)} for item in items]
        for section, items in sections.items()
    }
    return json.dumps(kept, indent=2)


def thermal_pressure() -> Thermal | None:
    try:
        system = ctypes.CDLL("/usr/lib/libSystem.B.dylib")
    except OSError:
        return None
    token, level = ctypes.c_int(), ctypes.c_uint64()
    if system.notify_register_check(b"com.apple.system.thermalpressurelevel", ctypes.byref(token)):
        return None
    failed = system.notify_get_state(token, ctypes.byref(level))
    system.notify_cancel(token)
    return None if failed or level.value >= len(_THERMAL) else _THERMAL[level.value]


class ChipEnergy:
    """The joules that an Apple chip uses from now on, by Apple's own model of it."""

    def __init__(self, device: str) -> None:
        self._device = device
        try:
            from zeus_apple_silicon import AppleEnergyMonitor

            self._monitor = AppleEnergyMonitor()
            self._monitor.begin_window("trial")
        except (ImportError, RuntimeError):
            self._monitor = None

    def __call__(self) -> float | None:
        try:
            used = self._monitor and self._monitor.end_window("trial")
        except RuntimeError:
            return None
        # Some systems report zero for a part. A total without it would flatter the machine.
        if not (used and used.cpu_total_mj and (used.gpu_mj or self._device == "cpu")):
            return None
        return float(used.cpu_total_mj + (used.gpu_mj or 0) + (used.dram_mj or 0)) / 1000
