import subprocess
import sys

import pytest

from macbench_agent.machine import doctor
from macbench_agent.machine.doctor import Trouble
from macbench_agent.measure.devices import choose_devices
from macbench_shared.contract.machine import Fingerprint, Gpu, Machine, Software, System
from macbench_shared.errors import UserError
from tests.pretend import PretendPlatform
from tests.programs import agent, printed

STOCK = {"tensorflow": "2.19.1", "keras": "3.16.0"}
METAL = STOCK | {"tensorflow-metal": "1.2.0"}
CUDA = STOCK | {"nvidia-cudnn-cu12": "9.3"}
DATA = STOCK | {"tensorflow-datasets": "4.9.10", "protobuf": "5.29.6"}
APPLE = Gpu(name="Apple M4", vendor="apple")
CARD = Gpu(name="RTX 4090", vendor="nvidia", compute_capability="8.9")
NEW_CARD = Gpu(name="RTX 5090", vendor="nvidia", compute_capability="12.0")


def setup(packages, gpu=None, os="macos", python="3.12.1", rosetta=False, builds=()):
    return Fingerprint(
        machine=Machine(gpus=(gpu,) if gpu else (), rosetta=rosetta),
        system=System(os=os, nvidia_driver="580"),
        software=Software(python=python, packages=packages, other_builds=builds),
    )


@pytest.mark.parametrize(
    ("found", "code", "remedy"),
    [
        (setup(METAL | {"tensorflow": "2.22.0"}, APPLE), "metal-mismatch", "tensorflow==2.19.1"),
        (setup({}, python="3.13.0"), "python", "Python 3.12"),
        (setup(STOCK, rosetta=True), "rosetta", "arch -arm64"),
        (setup(STOCK, APPLE), "no-metal", "tensorflow-metal==1.2.0"),
        (setup(STOCK, CARD, "linux"), "no-cuda", "and-cuda"),
        (setup(CUDA | {"nvidia-cudnn-cu13": "9.20"}, CARD, "linux"), "two-cudas", "install torch"),
        (setup(CUDA, NEW_CARD, "linux"), "card-too-new", "--backend torch"),
        (setup(STOCK, CARD, "windows"), "native-windows", "wsl --install"),
        (setup(DATA | {"tensorflow-metadata": "1.21.0"}), "datasets-protobuf", "<1.18"),
        (setup(DATA), "datasets-resources", "importlib_resources"),
        (setup(STOCK, builds=("tensorflow",)), "other-build", "make install"),
    ],
)
def test_each_broken_set_up_gets_its_remedy(found, code, remedy):
    first = doctor.diagnose(PretendPlatform(), found, Trouble())[0]
    assert (first.code, remedy in first.remedy) == (code, True)


@pytest.mark.parametrize("found", [setup(METAL, APPLE), setup(CUDA, CARD, "linux")])
def test_a_healthy_set_up_has_findings_only_if_the_import_shows_them(found):
    assert doctor.diagnose(PretendPlatform(), found, Trouble(gpus=1)) == []
    seen = doctor.diagnose(
        PretendPlatform(),
        found,
        Trouble(gpus=0, log="To enable the following instructions: AVX2 FMA, in other operations"),
    )
    assert [finding.code for finding in seen] == ["gpu-unseen", "unused-instructions"]


def test_a_device_that_a_back_end_cannot_use_is_one_line():
    with pytest.raises(UserError, match=r"jax cannot use this GPU.*--backend torch"):
        choose_devices("gpu", setup(METAL, APPLE), "jax")
    assert choose_devices(None, setup(METAL, APPLE), "tensorflow").indexes == (0, None)


@pytest.mark.command
def test_doctor_works_when_tensorflow_kills_python(tmp_path):
    (tmp_path / "keras.py").write_text("import os; os.write(2, b'bad /opt/lib.so'); os._exit(7)")
    findings = printed(agent("doctor", "--json", PYTHONPATH=tmp_path, code=1))
    assert "ended Python (code 7) bad <path>" in findings[0]["message"]


@pytest.mark.command
def test_an_environment_without_the_framework_is_explained(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    bare = ("--python", tmp_path / "bare/bin/python")
    assert "TensorFlow is not installed" in agent("doctor", *bare, code=1).stdout
    for backend, extra in (("tensorflow", "agent"), ("jax", "jax")):
        (line,) = agent("run", "--backend", backend, *bare, code=1).stderr.splitlines()
        assert f"pip install '.[{extra}]'" in line
