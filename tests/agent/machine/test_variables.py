import os
import shutil
from pathlib import Path

import pytest

from macbench_agent.machine import variables
from macbench_agent.machine.interpreter import Interpreter
from tests.pretend import lay_out

NEEDED = {"PATH": "/bin", "https_proxy": "http://ann:secret@proxy", "HF_TOKEN": "secret"}
SETTINGS = {"OMP_NUM_THREADS": "4", "LD_PRELOAD": "/home/ann/libgomp.so"}
SPOILERS = dict.fromkeys(
    [
        "PYTORCH_MPS_FAST_MATH",
        "PYTORCH_MPS_PREFER_METAL",
        "MLX_DISABLE_COMPILE",
        "TURN_OFF_REMAPPER",
        "TF_MPS_DISABLE_ALLOCATION_CACHE",
        "MPS_DEVICE_CACHE_SIZE",
        "TF_XLA_FLAGS",
        "XLA_FLAGS",
        "ONEDNN_DEFAULT_FPMATH_MODE",
        "PYTORCH_ENABLE_MPS_FALLBACK",
        "MACBENCH_GROUP_SECRET",
    ],
    "1",
)
USERS = NEEDED | SETTINGS | SPOILERS | {"DATA_DIR": "/data"}


def test_a_workload_gets_the_allowed_variables_and_an_own_model_also_the_users():
    assert variables.passed(USERS) == NEEDED | SETTINGS
    assert variables.passed(USERS, own_model=True) == NEEDED | SETTINGS | {"DATA_DIR": "/data"}


def test_settings_are_recorded_without_paths_or_secrets():
    assert variables.recorded(USERS) == {"OMP_NUM_THREADS": "4", "LD_PRELOAD": "<path>"}


def test_every_allowed_setting_is_documented():
    page = (Path(__file__).parents[3] / "docs/platforms.md").read_text(encoding="utf-8")
    assert [name for name in variables.SETTINGS if f"`{name}`" not in page] == []


def test_of_xlas_flags_only_the_place_of_cuda_is_passed():
    flags = {"XLA_FLAGS": "--xla_cpu_enable_fast_math=true --xla_gpu_cuda_data_dir=/opt/conda"}
    assert variables.passed(flags) == {"XLA_FLAGS": "--xla_gpu_cuda_data_dir=/opt/conda"}


@pytest.mark.command
def test_the_wheels_ptxas_and_libraries_come_before_the_systems(tmp_path, monkeypatch):
    programs = ["site/nvidia/cuda_nvcc/bin/ptxas", "system/ptxas"]
    metadata = "site/nvidia_cuda_nvcc_cu12-12.5.dist-info/METADATA"
    files = dict.fromkeys([*programs, "site/nvidia/cudnn/lib/libcudnn.so.9"], "")
    lay_out(tmp_path, files | {metadata: "Name: nvidia-cuda-nvcc-cu12\nVersion: 12.5"})
    for program in programs:
        (tmp_path / program).chmod(0o755)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    monkeypatch.setenv("PATH", str(tmp_path / "system"), prepend=os.pathsep)
    monkeypatch.setenv("LD_LIBRARY_PATH", "/usr/local/nvidia/lib64")
    environment = Interpreter(tmp_path).environment()
    assert shutil.which("ptxas", path=environment["PATH"]) == str(tmp_path / programs[0])
    libraries = environment["LD_LIBRARY_PATH"].split(os.pathsep)
    assert [libraries[0], libraries[-1]] == [
        str(tmp_path / "site/nvidia/cudnn/lib"),
        "/usr/local/nvidia/lib64",
    ]
