"""Starts `inside.py` in the Python that has a back end."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ENVIRONMENTS = Path(__file__).parents[3] / ".tools" / "envs"


def python_of(backend):
    if backend == "tensorflow":
        return Path(sys.executable)
    if not (ENVIRONMENTS / backend / "ready").exists():
        assert not os.environ.get("CI"), "CI must have every back end"
        pytest.skip("needs `make back-ends`")
    return ENVIRONMENTS / backend / "bin" / "python"


def inside(function, *arguments, backend="tensorflow", variables=None):
    program = Path(__file__).with_name("inside.py")
    command = [python_of(backend), "-P", program, function, json.dumps(arguments)]
    environment = os.environ | (variables or {})
    ended = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert ended.returncode == 0, ended.stderr[-3000:]
    return json.loads(ended.stdout.splitlines()[-1])


def trials(jobs, variables=None):
    """What each of several named jobs tells the agent. They share one process, to save time."""
    backend = next(iter(jobs.values())).get("backend", "tensorflow")
    return inside("trials", jobs, backend=backend, variables=variables)
