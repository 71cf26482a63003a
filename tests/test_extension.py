"""A toy back end and a toy workload, each added to a copy of the source: a row and a module."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.programs import PLANTED, agent, environment, hasty, operate, printed

ROOT = Path(__file__).parent.parent
PACKAGES = ("agent", "aggregator", "shared", "workloads")
pytestmark = pytest.mark.worker

BACKEND_ROW = """
    BackendSpec(id="toy", title="Toy", distributions=("numpy",), release="2.1", extra="agent",
        libraries={"classic": Library(("keras",), "3.16", "macbench_workloads.toy")}),
"""
BACKEND_MODULE = """
import os
from dataclasses import replace

os.environ["KERAS_BACKEND"] = "tensorflow"
from macbench_workloads.keras.backends import tensorflow

def build(job):
    return tensorflow.build(replace(job, backend="tensorflow"))
"""
WORKLOAD_ROW = """
    KerasWorkload(id="toy", title="Toy", builder="macbench_workloads.toy:build",
        data=Data("images", "random"), input_shape=(4, 4, 1), classes=3, batch_size=8,
        parameters=51, forward_macs=48, bytes_per_sample=1000),
"""
WORKLOAD_MODULE = """
import keras

def build(spec):
    layers = [keras.layers.Flatten(), keras.layers.Dense(spec.classes)]
    return keras.Sequential([keras.Input(spec.input_shape), *layers])
"""


def extended(folder, table, row, module):
    """The variables under which the commands run from the changed copy."""
    for name in PACKAGES:
        shutil.copytree(ROOT / name, folder / name)
    catalogue = folder / "shared/macbench_shared/catalogue" / table
    catalogue.write_text(catalogue.read_text().replace("for spec in (\n", f"for spec in ({row}", 1))
    (folder / "workloads/macbench_workloads/toy.py").write_text(module)
    return hasty(PYTHONPATH=":".join([*(str(folder / name) for name in PACKAGES), str(PLANTED)]))


def ranked(variables, *case):
    (row,) = printed(
        agent("submit", *case, "--device", "cpu", "--repeat", 1, "--json", **variables)
    )
    (standing,) = printed(operate("top", "--json", **variables))
    if {"on battery", "Low Power Mode"} & set(row["flags"]):
        pytest.skip("results on battery are not ranked")
    assert standing["samples_per_second"] == pytest.approx(row["samples_per_second"])
    return standing["workload"], standing["backend"], standing["rank"]


def test_a_toy_back_end_reaches_the_leaderboard(tmp_path):
    variables = extended(tmp_path, "backends.py", BACKEND_ROW, BACKEND_MODULE)
    case = ("--backend", "toy", "--workload", "cifar10-tutorial", "--batch-size", 2)
    assert ranked(variables, *case) == ("cifar10-tutorial", "toy", 1)


def test_a_toy_workload_reaches_the_leaderboard(tmp_path):
    variables = extended(tmp_path, "workloads.py", WORKLOAD_ROW, WORKLOAD_MODULE)
    write = (
        "from macbench_shared.contract.job import Job; from macbench_workloads import trial;"
        "trial.write_reference(Job('toy', 1, task='reference', reference_file='toy.npz'))"
    )
    package = tmp_path / "workloads/macbench_workloads/references"
    command = [sys.executable, "-P", "-c", write]
    subprocess.run(command, cwd=package, env=environment(**variables), check=True)
    assert ranked(variables, "--workload", "toy") == ("toy", "tensorflow", 1)
