"""Real workers, some with a planted fault."""

import json
import math
import sys
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from macbench_agent.machine.interpreter import Interpreter
from macbench_agent.measure.setup import Setup
from macbench_agent.measure.trials import Trials
from macbench_agent.measure.worker import Worker
from macbench_shared.catalogue.case import Case
from macbench_shared.catalogue.settings import Settings
from macbench_shared.contract.job import Budget, Job
from tests.agent.machine.test_doctor import CARD, STOCK, setup
from tests.pretend import PretendPlatform
from tests.programs import PLANTED

pytestmark = pytest.mark.worker
JOB = Job(
    workload="cifar10-tutorial", batch_size=2, device="cpu", budget=Budget(0.1, 0.8), check=False
)


@pytest.fixture
def planted(tmp_path, monkeypatch):
    def make(fault=""):
        monkeypatch.setenv("PYTHONPATH", str(PLANTED))
        monkeypatch.setenv("PLANTED_FAULT", fault)
        return Worker(PretendPlatform(), Interpreter(tmp_path), tmp_path / "log", 120)

    return make


@pytest.mark.parametrize(
    ("fault", "status", "detail"),
    [
        ("lost_relu", "incorrect", "outputs are off by"),
        ("killed", "out_of_memory", "killed the worker"),
        ("allocation", "out_of_memory", "allocation failed"),
        ("segfault", "crashed", "Segmentation fault"),
        ("exception", "crashed", "FileNotFoundError"),
        ("metal_error", "gpu_error", "Metal command buffer"),
    ],
)
def test_a_planted_fault_gives_its_typed_result(planted, fault, status, detail):
    outcome = planted(fault).run(replace(JOB, check=fault == "lost_relu"))
    assert (outcome.status, detail in outcome.detail) == (status, True), outcome.detail
    assert str(Path.home()) not in outcome.detail
    assert status != "incorrect" or outcome.trial().samples == ()


def test_work_on_the_wrong_device_is_never_measured(planted):
    outcome = planted("phantom_gpu").run(replace(JOB, device="gpu"))
    assert (outcome.status, outcome.samples) == ("wrong_device", [])


def test_a_hang_is_ended(planted):
    assert replace(planted("hang"), timeout_seconds=1).run(JOB).status == "timed_out"
    assert not [p for p in psutil.Process().children() if "worker" in " ".join(p.cmdline())]


@pytest.mark.skipif(sys.platform == "darwin", reason="a Mac's GPU cannot be hidden")
def test_a_gpu_that_the_framework_does_not_see_is_explained_once(planted, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    worker = replace(planted(), platform=PretendPlatform(gpus=[CARD]))
    trials = Trials(Setup(setup(STOCK, CARD, "linux"), worker, math.inf, []))
    case = Case(workload="cifar10-cnn", device="gpu", gpu_index=0, batch_size=2)
    first, second = (trials.attempt(trials.job(case)) for _ in range(2))
    assert first.status == second.status == "gpu_unavailable"
    assert "CUDA libraries are not installed" in first.detail
    assert second.process is None


def test_a_job_survives_its_file():
    job = replace(JOB, settings=Settings(onednn=True), model="net.py:build")
    assert Job.from_json(json.dumps(json.loads(job.to_json()))) == job
