import getpass
import hashlib
import json
import platform
import re
from pathlib import Path

import pytest

from macbench_agent.machine import captures, platforms
from macbench_agent.machine.platforms.windows import Windows
from macbench_agent.machine.redaction import redact
from macbench_shared.errors import UserError
from tests.pretend import PretendLinux, lay_out
from tests.programs import agent, printed

linux_only = pytest.mark.skipif(platform.system() != "Linux", reason="asks for the affinity")


@linux_only
def test_wsl2_on_a_hybrid_laptop_in_a_limited_group(tmp_path):
    files = {
        "proc/sys/kernel/osrelease": "6.6.1-microsoft-standard-WSL2",
        "proc/self/cgroup": "0::/jobs/7",
        "sys/fs/cgroup/jobs/memory.max": "1000",
        "sys/fs/cgroup/jobs/7/memory.max": "max",
        "sys/class/power_supply/BAT1/type": "Battery",
        "sys/devices/cpu_core/cpus": "0-1",
        "sys/devices/cpu_atom/cpus": "2,3",
    } | {
        f"sys/devices/system/cpu/cpu{number}/topology/thread_siblings_list": text
        for number, text in enumerate(["0-1", "0-1", "2", "3"])
    }
    processor = {"arch": "X86_64", "brand_raw": "Core i7", "flags": ["hypervisor", "amx_bf16"]}
    wsl = PretendLinux(lay_out(tmp_path, files), processor=processor)
    machine = wsl.fingerprint().machine
    assert (wsl.fingerprint().system.os, machine.form, machine.virtual) == ("wsl2", "laptop", False)
    assert machine.cpu_tiers == {"performance": 1, "efficiency": 2}
    assert (machine.chip, wsl.has_bfloat16, wsl.room_bytes()) == ("Core i7", True, 1000)


def test_windows_is_read_from_its_registry():
    class Guest(Windows):
        processor = property(lambda _: {"brand_raw": "Intel(R) Core(TM) i9"})

        def registry(self, key, name):
            return {"SystemProductName": "Virtual Machine"}[name]

    guest = Guest().fingerprint()
    assert (guest.system.os, guest.machine.virtual) == ("windows", True)
    assert guest.machine.chip == "Intel(R) Core(TM) i9"


@pytest.mark.worker
def test_this_machines_fingerprint_names_nobody_and_replays_from_its_capture(tmp_path):
    live = printed(agent("fingerprint", "--json"))
    assert live["software"]["packages"]["keras"] == "3.16.0"
    assert live["machine"]["chip"]
    words = set(re.findall(r"[\w.-]+", json.dumps(live)))
    assert words.isdisjoint({platform.node(), getpass.getuser(), platforms.current().local_name})
    assert str(Path.home()) not in json.dumps(live)
    assert "No problems" in agent("doctor", "--capture", tmp_path / "capture").stdout
    replayed = printed(agent("fingerprint", "--replay", tmp_path / "capture", "--json"))
    assert replayed["machine"] == live["machine"]


def test_a_damaged_or_missing_capture_is_explained(tmp_path):
    with pytest.raises(UserError, match="holds no capture"):
        captures.replay(tmp_path)
    (tmp_path / "system_profiler.json").write_text("[1")
    with pytest.raises(UserError, match="damaged"):
        captures.replay(tmp_path)


@pytest.mark.parametrize("address", ["aa", "bb"])
def test_a_clone_of_a_disk_image_names_its_files_by_its_own_network_port(tmp_path, address):
    """Existing homes hold their keys under this name, so the recipe must not change."""
    port = {"addr_assign_type": "0", "address": address, "device/vendor": "0x8086"}
    files = {f"sys/class/net/eth0/{name}": text for name, text in port.items()}
    clone = PretendLinux(lay_out(tmp_path, files | {"etc/machine-id": "same"}))
    assert clone.local_name == hashlib.sha256(f"same{address}".encode()).hexdigest()[:16]


def test_paths_and_names_are_taken_out_of_errors():
    text = (
        f"{getpass.getuser()}@{platform.node()}: '/Users/Ann Lee/x.py', C:\\Users\\ann\\y, /opt/z"
    )
    assert redact(text) == "<name>@<name>: '<path>', <path>, <path>"
