import pytest

from macbench_agent.machine import memory
from macbench_agent.machine.platforms.nvidia import Driver
from macbench_shared.contract.job import Job
from macbench_shared.contract.machine import GIB
from tests.pretend import Nvml, PretendPlatform, card, refusal


@pytest.fixture(autouse=True)
def all_cards_visible(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def seen(*cards):
    return Driver(Nvml(list(cards))).cards


def test_gb10_refuses_its_memory_and_is_judged_by_the_systems():
    (gb10,) = seen(card("NVIDIA GB10", 0, MemoryInfo=refusal("NOT_SUPPORTED"), PowerUsage=11_170))
    assert (gb10.gpu.unified_memory, gb10.gpu.memory_bytes, gb10.watts()) == (True, None, 11.17)
    platform = PretendPlatform(room_bytes=lambda: 100 * GIB)
    assert memory.estimate(platform, Job("cifar10-cnn", 1), gb10.gpu).room_bytes == 100 * GIB


def test_a_mig_slice_is_marked_and_has_its_own_memory():
    piece = card("slice", 1024)
    (parent,) = seen(
        card("A100", 0, MemoryInfo=refusal("NO_PERMISSION"), MigDeviceHandleByIndex=piece)
    )
    gpu = parent.gpu
    assert (gpu.partition, gpu.memory_bytes, gpu.unified_memory) == (True, GIB, False)


def test_wsl2s_refusals_leave_unknowns():
    (only,) = seen(card(UnicodeDecodeError("utf-8", b"\xf8", 0, 1, "invalid start byte"), 24576))
    assert (only.gpu.name, only.gpu.memory_bytes) == ("NVIDIA GPU (name unknown)", 24 * GIB)
    assert [only.load(), only.watts(), only.joules(), only.thermal()] == [None] * 4


@pytest.mark.parametrize(
    ("visible", "names"), [("1,0", "BA"), ("GPU-1a", "B"), ("", ""), ("-1", "")]
)
def test_only_the_visible_cards_are_listed_in_cudas_order(monkeypatch, visible, names):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert "".join(each.gpu.name for each in seen(card("A", 1), card("B", 1))) == names
