"""The fixtures written here are synthetic. Real Macs' captures come from MACBENCH_TEST_CAPTURES."""

import getpass
import json
import os
import platform
import re
from pathlib import Path
from types import SimpleNamespace

import pynvml
import pytest

from macbench_agent.machine import fingerprint, linux, macos, macos_live, memory, nvidia, windows
from macbench_agent.machine.redaction import redact
from macbench_agent.machine.shell import text_of
from macbench_agent.reports import identity
from macbench_shared.catalogue.workloads import WORKLOADS
from macbench_shared.contract.machine import GIB
from tests.programs import agent, printed

CAPTURES = os.environ.get("MACBENCH_TEST_CAPTURES")
MACS = sorted(p for p in Path(CAPTURES).glob("*/") if "nvidia" not in p.name) if CAPTURES else []
IDENTIFIERS = re.compile("FAKE|00000000-|DELL|powerd")


@pytest.mark.parametrize("folder", MACS, ids=lambda folder: folder.name)
def test_a_real_macs_capture_replays_to_its_true_facts(folder):
    output = agent("fingerprint", "--replay", folder, "--json").stdout
    assert not IDENTIFIERS.search(output)
    machine, system = json.loads(output)["machine"], json.loads(output)["system"]
    capture = {name: text for name in macos_live.COMMANDS if (text := text_of(folder / name))}
    found = {
        "chip": machine["chip"],
        "cpu_cores": machine["cpu_cores"],
        "cpu_core_split": machine["cpu_tiers"],
        "gpu_cores": machine["gpus"][0]["cores"] if machine["gpus"] else None,
        "memory_gib": machine["memory_bytes"] and machine["memory_bytes"] / GIB,
        "virtual": machine["virtual"],
        "rosetta": machine["rosetta"],
        "macos": system["os_version"],
        "on_ac_power": macos.on_mains(capture),
        "low_power_mode": macos.low_power_mode(capture),
    }
    expected = json.loads((folder / "expected.json").read_text())
    unknown = dict.fromkeys(expected["true_but_not_in_capture"])
    assert found == {name: (expected | unknown).get(name) for name in found}

    redacted = {name: macos_live.redact(name, text) for name, text in capture.items()}
    assert not IDENTIFIERS.search("".join(redacted.values()))
    assert macos.fingerprint(redacted) == macos.fingerprint(capture)


def hardware(macos_version, **fields):
    profile = json.dumps({"SPHardwareDataType": [fields]})
    return {"system_profiler.json": profile, "sw_vers.txt": f"ProductVersion: {macos_version}"}


@pytest.mark.parametrize(
    ("version", "chip", "processors", "tiers"),
    [
        ("15.1", "Apple M2", "proc 8:4:4", {"performance": 4, "efficiency": 4}),
        ("26.1", "Apple M5", "proc 10:4:6:0", {"super": 4, "efficiency": 6}),
        ("26.1", "Apple M5 Max", "proc 18:6:0:12", {"super": 6, "performance": 12}),
        ("27.0", "Apple M2 Pro", "proc 12:0:8:4", {"performance": 8, "efficiency": 4}),
        ("31.0", "Apple M9", "proc 12:2:4:6", None),
    ],
)
def test_core_tiers_follow_the_order_of_each_macos(version, chip, processors, tiers):
    capture = hardware(version, chip_type=chip, number_processors=processors)
    assert macos.fingerprint(capture).machine.cpu_tiers == tiers


def test_a_future_chip_and_tier_are_kept_by_name():
    sysctl = "machdep.cpu.brand_string: Apple M12 Extreme\nhw.perflevel0.name: Hyper\n"
    found = macos.fingerprint({"sysctl.txt": sysctl + "hw.perflevel0.physicalcpu: 9"}).machine
    assert (found.chip, found.gpus[0].name) == ("Apple M12 Extreme",) * 2
    assert found.cpu_tiers == {"hyper": 9}


def test_rosetta_is_not_taken_for_a_virtual_machine():
    sysctl = "machdep.cpu.brand_string: VirtualApple @ 2.50GHz\nsysctl.proc_translated: 1"
    found = macos.fingerprint({"sysctl.txt": sysctl}).machine
    assert (found.rosetta, found.virtual, found.chip) == (True, False, None)


def test_a_macs_power_state_is_read_or_stays_unknown():
    spoiled = {"pmset_batt.txt": "Now drawing from 'Battery Power'", "pmset_g.txt": " powermode  1"}
    assert (macos.on_mains(spoiled), macos.low_power_mode(spoiled)) == (False, True)
    assert macos.low_power_mode({"pmset_g.txt": " powermode  2"}) is False
    assert (macos.on_mains({}), macos.low_power_mode({}), macos.gpu_load({})) == (None,) * 3


@pytest.mark.parametrize(("cpu", "gpu", "joules"), [(2000, 5000, 8.0), (0, 5000, None)])
def test_apples_energy_is_unknown_when_a_part_reads_zero(monkeypatch, cpu, gpu, joules):
    used = SimpleNamespace(cpu_total_mj=cpu, gpu_mj=gpu, dram_mj=1000)
    monitor = SimpleNamespace(begin_window=lambda _: None, end_window=lambda _: used)
    zeus = SimpleNamespace(AppleEnergyMonitor=lambda: monitor)
    monkeypatch.setitem(os.sys.modules, "zeus_apple_silicon", zeus)
    assert macos_live.ChipEnergy("gpu")() == joules


@pytest.fixture
def nvml(monkeypatch):
    """Two scripted cards. Any call that is not scripted is refused."""
    answers = {
        "nvmlInit": None,
        "nvmlDeviceGetCount": 2,
        "nvmlDeviceGetHandleByIndex": lambda index: index,
        "nvmlDeviceGetName": lambda handle: f"NVIDIA Card {handle}",
        "nvmlDeviceGetUUID": lambda handle: f"GPU-{handle}abc",
        "nvmlDeviceGetMemoryInfo": SimpleNamespace(total=24 * GIB),
        "nvmlDeviceGetPowerUsage": 11_170,
    }

    def scripted(name):
        def call(*arguments):
            answer = answers.get(name, pynvml.NVMLError(pynvml.NVML_ERROR_UNKNOWN))
            answer = answer(*arguments) if callable(answer) else answer
            if isinstance(answer, Exception):
                raise answer
            return answer

        return call

    for name in dir(pynvml):
        if re.match("nvml(Init$|Device|System)", name):
            monkeypatch.setattr(pynvml, name, scripted(name))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return answers


def test_gb10_refuses_its_memory_and_is_judged_by_the_systems(nvml):
    nvml["nvmlDeviceGetMemoryInfo"] = pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
    card = nvidia.cards()[0]
    assert (card.gpu.unified_memory, card.gpu.memory_bytes, card.watts()) == (True, None, 11.17)
    assert memory.judge(WORKLOADS["cifar10-cnn"], 1, card.gpu).fits


def test_a_mig_slice_is_marked_and_has_its_own_memory(nvml):
    refusal = pynvml.NVMLError(pynvml.NVML_ERROR_NO_PERMISSION)
    nvml["nvmlDeviceGetMigDeviceHandleByIndex"] = "slice"
    nvml["nvmlDeviceGetMemoryInfo"] = lambda h: (
        SimpleNamespace(total=GIB) if h == "slice" else refusal
    )
    gpu = nvidia.cards()[0].gpu
    assert (gpu.partition, gpu.memory_bytes, gpu.unified_memory) == (True, GIB, False)


def test_wsl2s_refusals_leave_unknowns(nvml):
    nvml["nvmlDeviceGetName"] = UnicodeDecodeError("utf-8", b"\xf8", 0, 1, "invalid start byte")
    del nvml["nvmlDeviceGetPowerUsage"]
    card = nvidia.cards()[0]
    assert (card.gpu.name, card.gpu.memory_bytes) == ("NVIDIA GPU (name unknown)", 24 * GIB)
    assert [card.load(), card.watts(), card.joules(), card.thermal()] == [None] * 4


@pytest.mark.parametrize(
    ("visible", "cards"), [("1,0", "10"), ("GPU-1a", "1"), ("", ""), ("-1", "")]
)
def test_only_the_visible_cards_are_listed_in_cudas_order(nvml, monkeypatch, visible, cards):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert "".join(card.gpu.name[-1] for card in nvidia.cards()) == cards


def lay_out(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.mark.skipif(platform.system() != "Linux", reason="asks the kernel for its affinity")
def test_wsl2_on_a_hybrid_laptop_in_a_limited_group(tmp_path):
    siblings = ["0-1", "0-1", "2", "3"]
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
        for number, text in enumerate(siblings)
    }
    found = linux.fingerprint(lay_out(tmp_path, files))
    assert (found.system.os, found.machine.form, found.machine.virtual) == ("wsl2", "laptop", False)
    assert found.machine.cpu_tiers == {"performance": 1, "efficiency": 2}
    assert linux.memory_limit_bytes(tmp_path) == 1000


def test_windows_is_read_from_its_registry(monkeypatch):
    values = {"ProcessorNameString": "Intel(R) Core(TM) i9", "SystemProductName": "Virtual Machine"}
    monkeypatch.setattr(windows, "registry", lambda key, name: values[name])
    found = windows.fingerprint()
    assert (found.system.os, found.machine.virtual) == ("windows", True)
    assert found.machine.chip == "Intel(R) Core(TM) i9"


def test_this_machines_fingerprint_names_nobody_and_replays_from_its_capture(tmp_path):
    live = printed(agent("fingerprint", "--json"))
    assert live["software"]["packages"]["keras"] == "3.16.0"
    words = set(re.findall(r"[\w.-]+", json.dumps(live)))
    assert words.isdisjoint({platform.node(), getpass.getuser(), identity.local_name()})
    assert str(Path.home()) not in json.dumps(live)
    assert "No problems" in agent("doctor", "--capture", tmp_path / "capture").stdout
    assert (
        json.loads(fingerprint.replay(tmp_path / "capture").machine.model_dump_json())
        == live["machine"]
    )


def test_a_damaged_or_missing_capture_is_explained(tmp_path):
    assert "holds no capture" in agent("fingerprint", "--replay", tmp_path, code=1).stderr
    (tmp_path / "system_profiler.json").write_text("[1")
    assert "damaged" in agent("fingerprint", "--replay", tmp_path, code=1).stderr


def test_clones_of_one_disk_image_have_different_identities(tmp_path):
    def clone(address):
        port = {"addr_assign_type": "0", "address": address, "device/vendor": "0x8086"}
        files = {f"sys/class/net/eth0/{name}": text for name, text in port.items()}
        return lay_out(tmp_path / address, files | {"etc/machine-id": "same"})

    assert identity.linux_identity(clone("aa")) != identity.linux_identity(clone("bb"))


def test_machines_that_share_a_home_keep_their_own_keys(monkeypatch):
    keys = []
    for name in ("node-1", "node-2", "node-1"):
        monkeypatch.setenv("MACBENCH_MACHINE_ID", name)
        keys.append(bytes(identity.signing_key()))
        assert identity.key_file().stat().st_mode & 0o777 == 0o600
    assert keys[0] == keys[2] != keys[1]


def test_paths_and_names_are_taken_out_of_errors():
    text = (
        f"{getpass.getuser()}@{platform.node()}: '/Users/Ann Lee/x.py', C:\\Users\\ann\\y, /opt/z"
    )
    assert redact(text) == "<name>@<name>: '<path>', <path>, <path>"
