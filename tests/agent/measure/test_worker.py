"""How the agent follows a worker. A short script stands in for one, so no framework loads."""

import sys
from dataclasses import dataclass

import pytest

from macbench_agent.machine.interpreter import Interpreter
from macbench_agent.measure.worker import Worker
from macbench_shared.contract.job import Job
from macbench_shared.contract.machine import GIB
from tests.pretend import PretendPlatform

pytestmark = pytest.mark.command
PRELUDE = """
import os, sys, time, pathlib
from macbench_workloads.events import Events
send = Events(pathlib.Path(sys.argv[2])).send
"""


@dataclass(frozen=True)
class Scripted(Interpreter):
    script: str = ""

    def command(self, module):
        if module == "macbench_workloads.worker":
            return [sys.executable, "-c", PRELUDE + self.script]
        return super().command(module)


@pytest.fixture
def follow(tmp_path):
    def run(script, **answers):
        platform, interpreter = PretendPlatform(**answers), Scripted(tmp_path, script=script)
        return Worker(platform, interpreter, tmp_path / "log", 120).run(Job("cifar10-cnn", 2))

    return run


def test_heavy_swapping_stops_the_worker(follow):
    used = (size * GIB for size in range(100))
    outcome = follow("time.sleep(60)", swap_bytes=lambda: next(used))
    assert (outcome.status, outcome.trial().conditions.swap_growth_bytes) == ("swapping", 3 * GIB)
