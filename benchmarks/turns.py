"""A real worker and a plain script take turns, so that both meet the same noise of the machine.

The script warms up fully, in a process of its own, before the worker starts. After each of the
worker's samples it takes as many steps. The worker's own warm-up is not interrupted.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

from benchmarks import plain, plain_finetunes
from macbench_shared.contract.events import Event, EventWriter, Timed
from macbench_shared.contract.job import Job

SCRIPTS = plain.SCRIPTS | plain_finetunes.SCRIPTS
WARMUP_SECONDS = 5


def join_worker(script: str, variables: dict[str, str], record: str) -> None:
    """Call it as a worker starts. Each turn adds its step's time and the script's to `record`."""
    job_file = sys.orig_argv[-2]
    job = Job.from_json(Path(job_file).read_text())
    if job.task != "measure" or job.budget.rough:
        return
    reading, writing = os.pipe()
    other = subprocess.Popen(
        [sys.executable, "-m", "benchmarks.turns", script, job_file, str(writing)],
        env=os.environ | variables,
        stdin=subprocess.PIPE,
        pass_fds=[writing],
        text=True,
    )
    os.close(writing)
    answers = os.fdopen(reading)
    answers.readline()
    agent, send = psutil.Process().parent(), EventWriter.send

    def send_and_give_way(writer: EventWriter, event: Event) -> None:
        send(writer, event)
        if not (isinstance(event, Timed) and event.phase == "sample"):
            return
        # The agent's watch on the worker is a cost that the script must not share.
        agent.suspend()
        try:
            print(event.steps, file=other.stdin, flush=True)
            theirs = float(answers.readline())
        finally:
            agent.resume()
        with Path(record).open("a") as file:
            print(json.dumps([event.seconds / event.steps, theirs]), file=file)

    EventWriter.send = send_and_give_way


class Turn:
    """Called after each of the script's steps. It reads how many to take, and times them."""

    def __init__(self, answers: int) -> None:
        self._answers = os.fdopen(answers, "w")
        self._warm_at: float | None = None
        self._steps, self._taken, self._started = 0, 0, 0.0

    def __call__(self) -> bool:
        now = time.perf_counter()
        self._warm_at = self._warm_at or now + WARMUP_SECONDS
        self._taken += 1
        if now < self._warm_at or self._taken < self._steps:
            return False
        print((now - self._started) / self._taken, file=self._answers, flush=True)
        self._steps, self._taken = int(sys.stdin.readline() or 0), 0
        self._started = time.perf_counter()
        return not self._steps


if __name__ == "__main__":
    SCRIPTS[sys.argv[1]](Job.from_json(Path(sys.argv[2]).read_text()), Turn(int(sys.argv[3])))
