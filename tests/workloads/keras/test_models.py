"""The built models, on every back end that is installed. `make back-ends` installs the others."""

import numpy as np
import pytest

from macbench_shared.catalogue.workloads import CLASSIC
from macbench_shared.contract.envelope import read_report
from macbench_workloads import data
from tests.programs import agent, call, hasty, printed
from tests.workloads.keras.running import inside, python_of, trials

TINY = ("--workload", "cifar10-tutorial", "--batch-size", 2, "--device", "cpu", "--repeat", 1)


@pytest.mark.worker
@pytest.mark.parametrize(
    ("backend", "settings", "workloads"),
    [
        ("mlx", {}, ["cifar10-cnn"]),
        ("torch", {}, list(CLASSIC)),
        pytest.param("jax", {}, list(CLASSIC), marks=pytest.mark.slow),
        ("tensorflow", {"onednn": True}, list(CLASSIC)),
    ],
)
def test_no_healthy_back_end_fails_the_check(backend, settings, workloads):
    job = {"backend": backend, "batch_size": 4, "settings": settings}
    jobs = {name: job | {"workload": name} for name in workloads}
    # On Linux, MLX compiles each fused kernel with g++. The test of its extra does that.
    for name, told in trials(jobs, {"MLX_DISABLE_COMPILE": "1"}).items():
        check = told["check"]
        assert (told["status"], told["parameters"]) == ("ok", CLASSIC[name].parameters), told
        assert (check["batch_size"], check["workaround"]) == (4, None)
        assert max(check["output_error"], check["update_error"]) < 1e-3
        assert told["settings"]["xla"] == (backend == "jax")


@pytest.mark.slow
@pytest.mark.worker
@pytest.mark.parametrize("backend", ["tensorflow", "torch", "jax"])
def test_a_relu_that_bfloat16_flips_is_no_fault(backend):
    settings = {"onednn": True, "precision": "mixed_bfloat16"}
    job = {"backend": backend, "workload": "resnet50-cifar100", "settings": settings}
    told = trials({"half": job})["half"]
    assert (told["status"], told["check"]["workaround"]) == ("ok", None), told


@pytest.mark.worker
def test_the_u_nets_resizing_has_tensorflows_own_gradient():
    assert max(inside("resizing_errors")) < 1e-5


@pytest.mark.worker
@pytest.mark.parametrize("backend", ["jax", "mlx"])
def test_a_back_ends_extra_alone_gives_a_working_agent(backend, tmp_path):
    program, file = python_of(backend).with_name("macbench-agent"), tmp_path / "report.json"
    (row,) = printed(call(program, "run", *TINY, "--json", "--output", file, **hasty()))
    assert (row["status"], row["backend"]) == ("ok", backend)
    assert row["settings"]["xla"] == (backend == "jax")
    assert "tensorflow" not in read_report(file).report.software.packages


@pytest.mark.worker
def test_another_pythons_workers_are_recorded_with_its_versions(tmp_path):
    other = ("--backend", "torch", "--python", python_of("torch"), "--sustain", 0.02)
    assert "speed over time" in agent("run", *TINY, *other, "--output", tmp_path / "r.json").stdout
    packages = read_report(tmp_path / "r.json").report.software.packages
    assert ("torch" in packages, "tensorflow" in packages) == (True, False)


def test_triangles_are_grey_on_black_and_keep_their_margin():
    images, masks = data.batch(CLASSIC["unet-triangles"], 8)
    assert np.array_equal(images > 0, masks == 1)
    assert masks.any(axis=(1, 2, 3)).all()
    assert masks[:, 20:-19, 20:-19].sum() == masks.sum()
