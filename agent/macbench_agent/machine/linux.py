"""Linux and WSL2, from lscpu and the kernel's files under `root`."""

import math
import platform
from collections import Counter
from pathlib import Path

import psutil

from macbench_agent.machine.shell import fields_of, output_of, text_of, whole_number
from macbench_shared.contract.machine import Fingerprint, Machine, System
from macbench_shared.contract.record import printable

ROOT = Path("/")
# SMBIOS chassis types: portable, laptop, notebook, sub-notebook, tablet, convertible, detachable.
_LAPTOPS = {8, 9, 10, 14, 30, 31, 32}
_PLACEHOLDERS = ("to be filled", "default string", "system product name")


def fingerprint(root: Path = ROOT) -> Fingerprint:
    cpu = fields_of(output_of("lscpu"))
    kernel = text_of(root / "proc/sys/kernel/osrelease")
    wsl = "microsoft" in kernel.lower()
    model = text_of(root / "sys/class/dmi/id/product_name")
    chassis = whole_number(text_of(root / "sys/class/dmi/id/chassis_type"))
    # WSL2 runs on a hypervisor, but has the owner's whole GPU: it is how Windows trains.
    virtual = None if not cpu else "Hypervisor vendor" in cpu and not wsl
    laptop = has_battery(root) or chassis in _LAPTOPS
    machine = Machine(
        chip=printable(cpu.get("Model name", "").strip("-")) or None,
        architecture=platform.machine() or None,
        cpu_cores=psutil.cpu_count(logical=False),
        cpu_limit=_cpu_limit(root),
        cpu_tiers=_tiers(root),
        memory_bytes=psutil.virtual_memory().total,
        model=None if model.lower().startswith(_PLACEHOLDERS) else printable(model) or None,
        form=None if virtual else "laptop" if laptop else "desktop",
        virtual=virtual,
        rosetta=cpu.get("Vendor ID") == "VirtualApple",
    )
    release = fields_of(text_of(root / "etc/os-release"), "=").get("PRETTY_NAME", "")
    system = System(
        os="wsl2" if wsl else "linux",
        os_version=printable(release.strip('"')) or None,
        os_build=printable(kernel) or None,
    )
    return Fingerprint(machine=machine, system=system)


def has_battery(root: Path = ROOT) -> bool:
    """The machine's own. psutil would also take a wireless mouse's."""
    return any((root / "sys/class/power_supply").glob("BAT*"))


def low_power_mode(root: Path = ROOT) -> bool | None:
    profile = text_of(root / "sys/firmware/acpi/platform_profile")
    return profile == "low-power" if profile else None


def has_nvidia_card(root: Path = ROOT) -> bool:
    """On the PCI bus, whether or not a driver runs it."""
    return any(
        text_of(device / "vendor") == "0x10de" and text_of(device / "class").startswith("0x03")
        for device in (root / "sys/bus/pci/devices").glob("*")
    )


def memory_limit_bytes(root: Path = ROOT) -> int | None:
    """What a container or a batch job is allowed."""
    return min(filter(None, map(whole_number, _limits(root, "memory.max"))), default=None)


def _cpu_limit(root: Path) -> int | None:
    allowed = [len(psutil.Process().cpu_affinity())]
    for limit in _limits(root, "cpu.max"):
        quota, _, period = limit.partition(" ")
        if quota.isdecimal():
            allowed.append(math.ceil(int(quota) / int(period)))
    return min(allowed) if min(allowed) < (psutil.cpu_count() or 0) else None


def _limits(root: Path, name: str) -> list[str]:
    """One setting of this process's cgroup and of each above it."""
    group = Path(fields_of(text_of(root / "proc/self/cgroup"), "::").get("0", "").lstrip("/"))
    return [text_of(root / "sys/fs/cgroup" / level / name) for level in (group, *group.parents)]


def _tiers(root: Path) -> dict[str, int] | None:
    """Intel names its two kinds of core; Arm gives each core a capacity."""
    cpus = root / "sys/devices/system/cpu"
    tiers = {}
    for name, kind in (("performance", "cpu_core"), ("efficiency", "cpu_atom")):
        cores = set()
        for span in filter(None, text_of(root / "sys/devices" / kind / "cpus").split(",")):
            ends = [int(end) for end in span.split("-")]
            for number in range(ends[0], ends[-1] + 1):
                cores.add(text_of(cpus / f"cpu{number}/topology/thread_siblings_list"))
        if cores:
            tiers[name] = len(cores)
    if tiers:
        return tiers
    capacities = Counter(text_of(path) for path in cpus.glob("cpu*/cpu_capacity"))
    if 1 < len(capacities) <= 8:
        return {f"capacity {capacity}": cores for capacity, cores in sorted(capacities.items())}
    return None
