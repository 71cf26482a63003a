"""Linux and WSL2, from the kernel's files under `root`."""

import math
import platform
from collections import Counter
from pathlib import Path

import psutil

from macbench_agent.machine.platforms.base import Platform
from macbench_agent.machine.platforms.shell import fields_of, text_of, whole_number
from macbench_shared.contract.machine import Fingerprint, Machine, Software, System
from macbench_shared.contract.record import printable

# SMBIOS chassis types: portable, laptop, notebook, sub-notebook, tablet, convertible, detachable.
_LAPTOPS = {8, 9, 10, 14, 30, 31, 32}
_PLACEHOLDERS = ("to be filled", "default string", "system product name")


class Linux(Platform):
    uses_glibc = True
    awake_command = ("systemd-inhibit", "--what=idle:sleep", "--who=macbench", "--why=Measuring")
    root = Path("/")

    def fingerprint(self, software: Software | None = None) -> Fingerprint:
        model, flags = self._read("sys/class/dmi/id/product_name"), self.processor.get("flags")
        chassis = whole_number(self._read("sys/class/dmi/id/chassis_type"))
        # WSL2 runs on a hypervisor, but has the owner's whole GPU: it is how Windows trains.
        virtual = "hypervisor" in flags and not self._is_wsl() if flags else None
        laptop = self._has_battery() or chassis in _LAPTOPS
        machine = Machine(
            chip=printable(self._chip()) or None,
            architecture=platform.machine() or None,
            cpu_cores=psutil.cpu_count(logical=False),
            cpu_limit=self._cpu_limit(),
            cpu_tiers=self._tiers(),
            memory_bytes=psutil.virtual_memory().total,
            model=None if model.lower().startswith(_PLACEHOLDERS) else printable(model) or None,
            form=None if virtual else "laptop" if laptop else "desktop",
            gpus=tuple(card.gpu for card in self.nvidia.cards),
            virtual=virtual,
            rosetta=self.processor.get("vendor_id_raw") == "VirtualApple",
        )
        release = fields_of(self._read("etc/os-release"), "=").get("PRETTY_NAME", "")
        system = System(
            os="wsl2" if self._is_wsl() else "linux",
            os_version=printable(release.strip('"')) or None,
            os_build=printable(self._read("proc/sys/kernel/osrelease")) or None,
            nvidia_driver=self.nvidia.version,
        )
        return Fingerprint(machine=machine, system=system, software=software)

    def hardware_identity(self) -> str:
        """A disk image carries its machine id along, but not a built-in network port's address."""
        addresses = [
            text_of(port / "address")
            for port in self.root.glob("sys/class/net/*")
            if text_of(port / "addr_assign_type") == "0"
            and (port / "device").exists()
            and "usb" not in str((port / "device").resolve())
            # WSL2 makes up a new address at every start.
            and not self._is_wsl()
        ]
        return self._read("etc/machine-id") + min(addresses, default=platform.node())

    def power_state(self) -> tuple[bool | None, bool | None]:
        battery = psutil.sensors_battery() if self._has_battery() else None
        profile = self._read("sys/firmware/acpi/platform_profile")
        return (
            battery.power_plugged if battery else None,
            profile == "low-power" if profile else None,
        )

    def has_driverless_card(self) -> bool:
        return not self.nvidia.version and any(
            text_of(device / "vendor") == "0x10de" and text_of(device / "class").startswith("0x03")
            for device in self.root.glob("sys/bus/pci/devices/*")
        )

    def room_bytes(self) -> int:
        """A container or a batch job may be allowed less than is free."""
        limits = filter(None, map(whole_number, self._limits("memory.max")))
        return min([super().room_bytes(), *limits])

    def _read(self, name: str) -> str:
        return text_of(self.root / name)

    def _is_wsl(self) -> bool:
        return "microsoft" in self._read("proc/sys/kernel/osrelease").lower()

    def _has_battery(self) -> bool:
        """The machine's own. psutil would also take a wireless mouse's."""
        return any(self.root.glob("sys/class/power_supply/BAT*"))

    def _chip(self) -> str:
        """An Arm processor carries no name; lscpu looks its cores up by their part numbers."""
        if self.processor.get("arch") == "X86_64":
            return str(self.processor.get("brand_raw", ""))
        return fields_of(self.output_of("lscpu")).get("Model name", "").strip("-")

    def _cpu_limit(self) -> int | None:
        allowed = [len(psutil.Process().cpu_affinity())]
        for limit in self._limits("cpu.max"):
            quota, _, period = limit.partition(" ")
            if quota.isdecimal():
                allowed.append(math.ceil(int(quota) / int(period)))
        return min(allowed) if min(allowed) < (psutil.cpu_count() or 0) else None

    def _limits(self, name: str) -> list[str]:
        """One setting of this process's cgroup and of each above it."""
        group = Path(fields_of(self._read("proc/self/cgroup"), "::").get("0", "").lstrip("/"))
        return [self._read(f"sys/fs/cgroup/{level}/{name}") for level in (group, *group.parents)]

    def _tiers(self) -> dict[str, int] | None:
        """Intel names its two kinds of core; Arm gives each core a capacity."""
        cpus = self.root / "sys/devices/system/cpu"
        tiers = {}
        for name, kind in (("performance", "cpu_core"), ("efficiency", "cpu_atom")):
            cores = set()
            for span in filter(None, self._read(f"sys/devices/{kind}/cpus").split(",")):
                ends = [int(end) for end in span.split("-")]
                for number in range(ends[0], ends[-1] + 1):
                    cores.add(text_of(cpus / f"cpu{number}/topology/thread_siblings_list"))
            if cores:
                tiers[name] = len(cores)
        capacities = Counter(text_of(path) for path in cpus.glob("cpu*/cpu_capacity"))
        if not tiers and 1 < len(capacities) <= 8:
            tiers = {f"capacity {size}": count for size, count in sorted(capacities.items())}
        return tiers or None
