"""The built models, on every back end that is installed. `make back-ends` installs the others."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from macbench_shared.catalogue.workloads import WORKLOADS
from macbench_shared.contract.envelope import read_report
from macbench_workloads import data
from tests.programs import agent, call, printed

PARAMETERS = {
    "cifar10-tutorial": 1_068_298,
    "cifar10-cnn": 1_576_970,
    "resnet50-cifar100": 23_792_612,
    "rps-small": 749_091,
    "rps-large": 170_305_283,
    "vgg16": 138_357_544,
    "unet-triangles": 20_886_706,
    "resnet50-imagenet": 25_636_712,
    "transformer-lm": 17_037_312,
}
ENVIRONMENTS = Path(__file__).parents[3] / ".tools" / "envs"


def python_of(backend):
    if backend == "tensorflow":
        return Path(sys.executable)
    if not (ENVIRONMENTS / backend / "ready").exists():
        assert not os.environ.get("CI"), "CI must have every back end"
        pytest.skip("needs `make back-ends`")
    return ENVIRONMENTS / backend / "bin" / "python"


def inside(check, backend, *arguments):
    command = [python_of(backend), "-P", Path(__file__).with_name("inside.py"), check, backend]
    ended = subprocess.run([*command, *arguments], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr[-3000:]
    return json.loads(ended.stdout.splitlines()[-1])


@pytest.mark.command
def test_the_suite_states_the_published_parameter_counts():
    listed = printed(agent("workloads", "--json"))
    assert {workload["id"]: workload["parameters"] for workload in listed} == PARAMETERS


# One at a time: each holds several gigabytes.
@pytest.mark.xdist_group("large")
@pytest.mark.parametrize(
    ("backend", "kernels", "workloads"),
    [
        ("tensorflow", "stock", list(PARAMETERS)),
        ("tensorflow", "onednn", list(PARAMETERS)),
        ("torch", "stock", ["cifar10-cnn", "transformer-lm"]),
        ("jax", "stock", ["cifar10-cnn", "transformer-lm"]),
        ("mlx", "stock", ["cifar10-tutorial", "cifar10-cnn"]),
        pytest.param("torch", "stock", list(PARAMETERS), marks=pytest.mark.slow),
        pytest.param("jax", "stock", list(PARAMETERS), marks=pytest.mark.slow),
    ],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
@pytest.mark.worker
def test_built_models_have_those_counts_and_pass_the_arithmetic_check(backend, kernels, workloads):
    found = inside("arithmetic", backend, kernels, *workloads)
    assert {name: (check["count"], check["passed"]) for name, check in found.items()} == {
        name: (PARAMETERS[name], True) for name in workloads
    }, found
    assert {name: check["macs"] for name, check in found.items()} == {
        name: WORKLOADS[name].forward_macs for name in workloads
    }
    assert max(check["output_error"] for check in found.values()) < 1e-3


@pytest.mark.parametrize("backend", ["torch", "jax", "mlx"])
@pytest.mark.worker
def test_a_back_ends_extra_alone_gives_a_working_agent(backend, tmp_path):
    case = ("--workload", "cifar10-tutorial", "--batch-size", 2, "--device", "cpu")
    program, file = python_of(backend).with_name("macbench-agent"), tmp_path / "report.json"
    hurry = ("--sustain", 0.02)
    (row,) = printed(
        call(program, "run", *case, *hurry, "--backend", backend, "--json", "--output", file)
    )
    assert (row["status"], row["backend"]) == ("ok", backend)
    assert "tensorflow" not in read_report(file).report.software.packages


@pytest.mark.worker
def test_another_pythons_workers_are_recorded_with_its_versions(tmp_path):
    case = (
        "--workload",
        "cifar10-tutorial",
        "--batch-size",
        2,
        "--device",
        "cpu",
        "--sustain",
        0.02,
    )
    other = ("--backend", "torch", "--python", python_of("torch"))
    assert "speed over time" in agent("run", *case, *other, "--output", tmp_path / "r.json").stdout
    packages = read_report(tmp_path / "r.json").report.software.packages
    assert (packages["torch"][:4], "tensorflow" in packages) == ("2.13", False)


@pytest.mark.worker
def test_fused_optimisers_match_the_stock_ones_over_several_steps():
    errors = inside("fusion", "tensorflow")
    assert [name.startswith("Fused") for name in errors] == [True] * 4
    assert max(errors.values()) < 1e-3


def test_triangles_are_grey_on_black_and_keep_their_margin():
    images, masks = data.batch(WORKLOADS["unet-triangles"], 8)
    assert np.array_equal(images > 0, masks == 1)
    assert masks.any(axis=(1, 2, 3)).all()
    assert masks[:, 20:-19, 20:-19].sum() == masks.sum()
