from itertools import count

import pytest

from macbench_agent.machine.doctor import gpus
from macbench_agent.machine.platforms.nvidia import CardMeter, Driver
from macbench_shared.contract.machine import GIB
from tests.pretend import Nvml, PretendPlatform, card, refusal, sliced

A100 = sliced(card("NVIDIA A100-SXM4-80GB", 81920), "1g.10gb", "4g.40gb", "2g.20gb")


@pytest.fixture(autouse=True)
def all_cards_visible(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def seen(*cards):
    return Driver(Nvml(list(cards))).cards


def watts_of(**answers):
    meter = CardMeter(*seen(card("A", 1, **answers)))
    meter.start()
    meter.look()
    meter.look()
    return meter.watts()


def test_gb10_refuses_its_memory_and_is_judged_by_the_systems():
    (gb10,) = seen(card("NVIDIA GB10", 0, MemoryInfo=refusal("NOT_SUPPORTED")))
    assert (gb10.gpu.unified_memory, gb10.gpu.memory_bytes) == (True, None)
    platform = PretendPlatform(gpus=[gb10.gpu], room_bytes=lambda: 100 * GIB)
    assert platform.room_for(0) == 100 * GIB


@pytest.mark.parametrize("visible", ["MIG-2def", "MIG-2d", "MIG-GPU-0abc/3/0"])
def test_the_mig_slice_that_is_named_is_the_one_described(monkeypatch, visible):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    (piece,) = seen(A100 | {"MemoryInfo": refusal("NO_PERMISSION"), "PowerUsage": 300_000})
    assert (piece.gpu.name, piece.gpu.mig_profile) == ("NVIDIA A100-SXM4-80GB", "2g.20gb")
    assert (piece.gpu.partition, piece.gpu.memory_bytes) == (True, 20_000 * 2**20)
    platform = PretendPlatform()
    assert platform.worker_variables(piece)["CUDA_VISIBLE_DEVICES"] == "MIG-2def"
    assert platform.power_meter("gpu", piece) is None


def test_wsl2s_refusals_leave_unknowns():
    (only,) = seen(card(UnicodeDecodeError("utf-8", b"\xf8", 0, 1, "invalid start byte"), 24576))
    assert (only.gpu.name, only.gpu.memory_bytes) == ("NVIDIA GPU (name unknown)", 24 * GIB)
    assert (only.load(), only.thermal(), only.slowdowns(), watts_of()) == (None, None, set(), None)


@pytest.mark.parametrize(
    ("visible", "names"), [("1,0", "BA"), ("GPU-1a", "B"), ("0,7,1", "A"), ("", ""), ("-1", "")]
)
def test_only_the_visible_cards_are_listed_in_cudas_order(monkeypatch, visible, names):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert "".join(each.gpu.name for each in seen(card("A", 1), card("B", 1))) == names


def test_a_batch_jobs_card_0_is_its_own_and_is_selected_by_uuid(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    (own,) = seen(refusal("NO_PERMISSION"), card("B", 1))
    variables = PretendPlatform().worker_variables(own)
    assert (own.gpu.name, variables["CUDA_VISIBLE_DEVICES"]) == ("B", "GPU-1abc")
    assert variables["TF_FORCE_GPU_ALLOW_GROWTH"] == "true"
    assert variables["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"


@pytest.mark.parametrize(
    ("reasons", "thermal", "slowdowns"),
    [
        (0x1, "nominal", set()),
        (0x4, "nominal", {"power_cap"}),
        (0x8 | 0x80 | 0x4, "nominal", {"power_cap", "hardware"}),
        (0x8 | 0x40, "heavy", set()),
    ],
)
def test_each_reason_for_slow_clocks_is_told_apart(reasons, thermal, slowdowns):
    (only,) = seen(card("A", 1, CurrentClocksThrottleReasons=reasons))
    assert (only.thermal(), only.slowdowns()) == (thermal, slowdowns)


def test_power_far_above_the_cards_limit_is_unknown():
    limit, glitch = {"EnforcedPowerLimit": 80_000}, iter([752_000, 60_000])
    assert watts_of(PowerUsage=90_000, **limit) == 90
    assert watts_of(PowerUsage=752_000, **limit) is None
    assert watts_of(PowerUsage=lambda: next(glitch), **limit) == 60
    racing = count(1, 10**9)
    assert watts_of(TotalEnergyConsumption=lambda: next(racing), **limit) is None


def test_a_driver_that_awaits_a_restart_is_not_called_missing():
    nvidia = Driver(Nvml([], {"nvmlInit": refusal("LIB_RM_VERSION_MISMATCH")}))
    fault = gpus.driver_fault(PretendPlatform(nvidia=nvidia, has_driverless_card=lambda: True))
    assert (fault.code, fault.remedy.startswith("Restart")) == ("driver-mismatch", True)
    assert gpus.driver_fault(PretendPlatform(has_driverless_card=lambda: True)).code == "no-driver"
