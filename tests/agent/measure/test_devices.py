from types import SimpleNamespace

import pytest

from macbench_agent.machine.platforms.nvidia import Driver
from macbench_agent.measure import devices
from macbench_agent.measure.devices import Wanted
from macbench_shared.errors import UserError
from scripts import install
from tests.agent.machine.test_doctor import (
    CARD,
    CUDA,
    KEPLER,
    METAL,
    MLX,
    NEW_CARD,
    OLD_CARD,
    STOCK,
    TORCH,
    TORCH_CUDA,
    mac,
    pc,
    software,
)
from tests.pretend import Nvml, card, sliced


@pytest.fixture
def with_cards(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def make(*cards):
        nvidia = Driver(Nvml(list(cards)))
        return pc(*(each.gpu for each in nvidia.cards), nvidia=nvidia)

    return make


def chosen(platform, text=None, backend="tensorflow", packages=CUDA):
    return devices.choose_devices(text, platform, platform.fingerprint(software(packages)), backend)


def test_the_strongest_card_is_measured_even_if_another_has_more_memory(with_cards):
    platform = with_cards(
        card("Tesla P40", 24576, (6, 1), NumGpuCores=3840, MaxClockInfo=1531),
        card("RTX 4070", 12288, NumGpuCores=5888, MaxClockInfo=3105),
    )
    assert chosen(platform).indexes == (1, None)
    assert "gpu:1 (RTX 4070)" in chosen(platform, "gpu").notice
    assert chosen(platform, "gpu:0") == devices.Devices((0,))
    with pytest.raises(UserError, match=r"no gpu:2.*gpu:0 \(Tesla P40\), gpu:1"):
        chosen(platform, "gpu:2")


def test_memory_decides_where_the_driver_counts_no_cores(with_cards):
    assert chosen(with_cards(card("T400", 4096), card("RTX 4090", 24564))).indexes[0] == 1
    slices = with_cards(sliced(card("A100", 81920, (8, 0)), "1g.10gb", "4g.40gb", "2g.20gb"))
    assert "gpu:1 (A100, MIG 4g.40gb)" in chosen(slices).notice


def test_a_card_without_kernels_is_tried_only_when_asked_for():
    default = chosen(pc(NEW_CARD))
    assert (default.indexes, "make torch" in default.notice) == ((None,), True)
    assert chosen(pc(NEW_CARD), "gpu").indexes == (0,)


def test_a_device_that_a_back_end_cannot_use_is_one_line():
    with pytest.raises(UserError, match=r"jax cannot use this GPU.*--backend torch"):
        chosen(mac(), "gpu", "jax")
    with pytest.raises(UserError, match="wsl --install"):
        chosen(pc(CARD, os="windows"), "gpu")
    with pytest.raises(UserError, match="Unknown device"):
        chosen(mac(), "tpu")
    assert chosen(mac(), packages=METAL) == devices.Devices((0, None))


@pytest.mark.parametrize(
    ("platform", "environments", "wanted", "place", "backend"),
    [
        (pc(CARD), [CUDA, TORCH_CUDA], Wanted(), 0, "tensorflow"),
        (pc(CARD), [CUDA, TORCH_CUDA], Wanted("torch"), 1, "torch"),
        (pc(CARD), [CUDA, MLX, TORCH_CUDA], Wanted(suites=["language"]), 2, "torch"),
        (pc(NEW_CARD), [STOCK, MLX, TORCH_CUDA], Wanted(), 2, "torch"),
        (pc(NEW_CARD), [STOCK, TORCH_CUDA], Wanted(device="cpu"), 0, "tensorflow"),
        (pc(NEW_CARD), [STOCK, MLX], Wanted(), 0, "tensorflow"),
        (pc(), [STOCK, MLX, TORCH], Wanted(suites=["language"]), 2, "torch"),
        (mac(), [METAL | MLX | TORCH], Wanted(), 0, "tensorflow"),
        (mac(), [METAL, TORCH, MLX], Wanted(suites=["language"]), 2, "mlx"),
        (mac(), [METAL, TORCH], Wanted(suites=["classic", "language"]), 1, "torch"),
        # Nothing installed can: this is the one that the user is told to install.
        (mac(), [METAL], Wanted(suites=["language"]), 0, "mlx"),
    ],
)
def test_the_best_installed_back_end_is_chosen(platform, environments, wanted, place, backend):
    interpreters = [SimpleNamespace(software=software(packages)) for packages in environments]
    interpreter = devices.choose_interpreter(platform, interpreters, wanted)
    fingerprint = platform.fingerprint(interpreter.software)
    best = devices.choose_backend(
        fingerprint, wanted.suites[0], devices.gpu_named(platform, wanted.device)
    )
    assert (interpreters.index(interpreter), wanted.backend or best) == (place, backend)


@pytest.mark.parametrize(
    ("platform", "name", "ending"),
    [
        (mac(), "classic", None),
        (pc(), "classic", None),
        (pc(KEPLER), "classic", None),
        (pc(CARD), "classic", "--extra cuda"),
        (pc(OLD_CARD), "classic", "--extra cuda"),
        (pc(NEW_CARD), "classic", ".[torch]"),
        (pc(NEW_CARD, driver="575.51"), "classic", ".[torch] --torch-backend cu128"),
        (pc(CARD, architecture="aarch64"), "classic", ".[torch]"),
        (mac(), "language", ".[mlx]"),
        (pc(), "language", ".[torch]"),
        (pc(OLD_CARD), "language", ".[torch] --torch-backend cu126"),
        (pc(CARD, driver="550.54"), "torch", ".[torch] --torch-backend cu126"),
        (pc(CARD), "jax", ".[jax] jax[cuda12]"),
    ],
)
def test_make_installs_a_build_that_runs_on_this_machine(platform, name, ending):
    commands = install.plan(platform, name).commands
    assert " ".join(commands[-1]).endswith(ending) if ending else commands == []


def test_the_install_says_why_and_what_cannot_be_had():
    assert "no kernels for RTX 5090" in install.plan(pc(NEW_CARD), "classic").reason
    with pytest.raises(UserError, match="macOS 14"):
        install.plan(mac("13.7"), "language")
    with pytest.raises(UserError, match="Intel Macs"):
        install.plan(mac(gpus=[], architecture="x86_64"), "language")
