"""Native Windows, from the registry."""

import platform
import re
import sys

import psutil

from macbench_shared.contract.machine import Fingerprint, Machine, System
from macbench_shared.contract.record import printable


def registry(key: str, name: str) -> str:
    if sys.platform != "win32":
        return ""
    import winreg

    try:
        with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, key) as opened:
            return printable(str(winreg.QueryValueEx(opened, name)[0]))
    except OSError:
        return ""


def fingerprint() -> Fingerprint:
    hardware = r"HARDWARE\DESCRIPTION\System"
    model = registry(rf"{hardware}\BIOS", "SystemProductName")
    virtual = bool(re.search(r"Virtual|VMware|KVM|QEMU|Standard PC|HVM", model)) if model else None
    machine = Machine(
        chip=registry(rf"{hardware}\CentralProcessor\0", "ProcessorNameString") or None,
        architecture=platform.machine() or None,
        cpu_cores=psutil.cpu_count(logical=False),
        memory_bytes=psutil.virtual_memory().total,
        model=model or None,
        form=None if virtual else "laptop" if psutil.sensors_battery() else "desktop",
        virtual=virtual,
        rosetta=False,
    )
    system = System(
        os="windows",
        os_version=printable(platform.release()) or None,
        os_build=printable(platform.version()) or None,
    )
    return Fingerprint(machine=machine, system=system)
