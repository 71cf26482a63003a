"""A real worker and a plain script take turns, so that both meet the same noise of the machine.

After each of the worker's samples, the script takes as many steps in a process of its own.
"""

import json
import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import psutil

from benchmarks.plain import SCRIPTS
from macbench_shared.contract.job import Job
from macbench_workloads.trial import Events


def join_worker(script: str, variables: dict[str, str], record: str) -> None:
    """Call it as a worker starts. Each turn adds its step's time and the script's to `record`."""
    plain = subprocess.Popen(
        [sys.executable, "-m", "benchmarks.turns", script, sys.orig_argv[-2]],
        env=os.environ | variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    # Its start-up and its first step are over before the worker's begin.
    plain.stdout.readline()
    agent, send = psutil.Process().parent(), Events.send

    def send_and_give_way(events: Events, event: str, **fields: float) -> None:
        send(events, event, **fields)
        if event in ("warmup", "sample"):
            # The agent's watch on the worker is a cost that the script must not share.
            agent.suspend()
            try:
                print(fields["steps"], file=plain.stdin, flush=True)
                theirs = float(plain.stdout.readline())
            finally:
                agent.resume()
        if event == "sample":
            with Path(record).open("a") as file:
                print(json.dumps([fields["seconds"] / fields["steps"], theirs]), file=file)

    Events.send = send_and_give_way


class Turn:
    """The script's watch. It reads how many steps to take, and prints the time of one."""

    def __init__(self) -> None:
        self._steps, self._taken, self._started = 1, 0, time.perf_counter()

    def __call__(self) -> bool:
        self._taken += 1
        if self._taken == self._steps:
            print((time.perf_counter() - self._started) / self._steps, flush=True)
            self._steps, self._taken = int(sys.stdin.readline() or 0), 0
            self._started = time.perf_counter()
        return not self._steps


if __name__ == "__main__":
    job = Job.from_json(Path(sys.argv[2]).read_text())
    spec = replace(job.spec, batch_size=job.batch_size)
    if job.sequence_length:
        spec = replace(spec, input_shape=(job.sequence_length,))
    SCRIPTS[sys.argv[1]](spec, Turn())
