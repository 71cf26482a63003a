"""How the agent follows a worker. A short script stands in for one, so no framework loads."""

import sys
from dataclasses import dataclass, replace
from types import SimpleNamespace

import pytest

from macbench_agent.machine import conditions
from macbench_agent.machine.interpreter import Interpreter
from macbench_agent.measure import worker
from macbench_agent.measure.worker import Worker
from macbench_shared.contract.events import Built, Timed
from macbench_shared.contract.job import Budget, Job
from macbench_shared.contract.machine import GIB
from tests.pretend import PretendPlatform

pytestmark = pytest.mark.command
JOB = Job(workload="cifar10-cnn", batch_size=2, device="cpu")
PRELUDE = """
import os, sys, time
from pathlib import Path
from macbench_shared.contract.events import *
send = EventWriter(Path(sys.argv[2])).send
"""


@dataclass(frozen=True)
class Scripted(Interpreter):
    script: str = ""

    def command(self, module):
        if module == "macbench_workloads.worker":
            return [sys.executable, "-c", PRELUDE + self.script]
        return super().command(module)


@pytest.fixture
def follow(tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "POLL_SECONDS", 0.02)

    def run(script, job=JOB, timeout=120, listen=lambda _: None, **answers):
        platform, interpreter = PretendPlatform(**answers), Scripted(tmp_path, script=script)
        listener = SimpleNamespace(worker_event=listen)
        return Worker(platform, interpreter, tmp_path / "log", timeout, listener).run(job)

    return run


def aborting(text):
    return f"os.write(2, {text!r}.encode()); os._exit(134)"


def raising(text):
    """Through the real worker's own handling of an exception."""
    return (
        "from macbench_workloads import worker\n"
        f"def fail(*_): raise RuntimeError({text!r})\n"
        "worker._work = fail; worker.main()"
    )


METAL = "libc++abi: terminating: [METAL] Command buffer execution failed: "


@pytest.mark.parametrize(
    ("script", "status"),
    [
        (aborting(METAL + "Insufficient Memory (00000008:kIOGPUCommand…)"), "out_of_memory"),
        (aborting(METAL + "Internal Error (0000000e:Internal Error)"), "gpu_error"),
        (aborting(METAL + "Impacting Interactivity (0000000e)"), "gpu_error"),
        (raising("[malloc] Unable to allocate 9000000000 bytes."), "out_of_memory"),
        (aborting("Segmentation fault"), "crashed"),
        (raising("Invalid buffer size: 9.00 GB"), "out_of_memory"),
        (raising("Failed copying input tensor: Dst tensor is not initialized."), "out_of_memory"),
        (raising("CUDA error: no kernel image is available for execution"), "gpu_unavailable"),
        # Frameworks warn of a failed allocation and recover.
        ("print('out of memory', flush=True); time.sleep(0.1); send(Done())", "ok"),
    ],
    ids=range(9),
)
def test_a_frameworks_own_words_give_the_status(follow, script, status):
    assert follow(script).status == status


@pytest.mark.parametrize(
    ("loading", "sampling", "status"), [(3, 0, "ok"), (3, 3, "swapping"), (9, 0, "swapping")]
)
def test_swap_is_judged_while_sampling_but_thrashing_is_stopped(follow, loading, sampling, status):
    used = [5 * GIB]

    def page_out(event):
        used[0] += {Built: loading, Timed: sampling}.get(type(event), 0) * GIB

    script = (
        "send(Built(1, 1)); time.sleep(0.2); send(SamplingStarted()); send(Timed('sample', 1, 1))"
    )
    script += "; time.sleep(60)" if status == "swapping" else "; send(Measured()); send(Done())"
    outcome = follow(script, listen=page_out, swap_bytes=lambda: used[0])
    assert (outcome.status, outcome.trial().conditions.swap_growth_bytes) == (
        status,
        sampling * GIB,
    )


def test_the_footprint_is_the_peak_and_may_not_pass_the_machines_memory(follow):
    script = "send(Measured(peak_memory_bytes=1)); send(Done())"
    assert follow(script, peak_footprint_bytes=lambda _: GIB).trial().peak_memory_bytes == GIB
    assert follow("time.sleep(60)", peak_footprint_bytes=lambda _: 17 * GIB).status == "swapping"


def test_no_sensor_can_end_a_run(follow):
    def broken(*_):
        raise ValueError("unknown unit")

    sensors = [
        "power_state",
        "power_meter",
        "thermal",
        "gpu_load",
        "swap_bytes",
        "peak_footprint_bytes",
    ]
    script = "send(SamplingStarted()); time.sleep(0.5); send(Measured()); send(Done())"
    outcome = follow(script, replace(JOB, device="gpu"), **dict.fromkeys(sensors, broken))
    assert (outcome.status, outcome.trial().conditions.on_mains) == ("ok", None)


def test_a_day_long_run_has_time_for_its_long_samples(follow):
    script, day = "time.sleep(0.3); send(Done())", Budget(sampling_seconds=86400, sustain=True)
    assert follow("time.sleep(60)", timeout=0.05).status == "timed_out"
    assert follow(script, replace(JOB, budget=day), timeout=0.05).status == "ok"


def test_a_worker_gets_only_allowed_settings_and_they_are_recorded(follow, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("PYTORCH_MPS_FAST_MATH", "1")
    script = "assert 'PYTORCH_MPS_FAST_MATH' not in os.environ and os.environ['OMP_NUM_THREADS']"
    outcome = follow(f"{script}; send(Done())")
    assert outcome.status == "ok"
    assert outcome.process.variables["OMP_NUM_THREADS"] == "1"


def test_the_gpus_load_is_the_mean_of_several_looks(follow, monkeypatch):
    monkeypatch.setattr(conditions, "MIN_WINDOW_SECONDS", 0.01)
    monkeypatch.setattr(conditions, "QUIET_MOMENT_SECONDS", 600)
    loads = iter([0.0, 1.0, 1.0, 1.0, 0.0])
    script = "send(SamplingStarted()); time.sleep(2); send(Measured()); send(Done())"
    outcome = follow(script, replace(JOB, device="gpu"), gpu_load=lambda _: next(loads))
    assert outcome.trial().conditions.gpu_load == 0.75


SECRET = "hf_token-of-a-patient"


@pytest.mark.parametrize("script", [raising(SECRET), aborting(SECRET)], ids=["raised", "printed"])
def test_text_from_a_users_code_is_kept_out_of_the_report(follow, tmp_path, script):
    outcome = follow(script, replace(JOB, workload="own-net", model="net.py:build"))
    assert outcome.status == "crashed"
    assert SECRET not in outcome.detail
    assert SECRET in outcome.explanation
    assert SECRET in (tmp_path / "log").read_text()
    assert (tmp_path / "log").stat().st_mode & 0o077 == 0
