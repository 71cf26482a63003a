"""The worker process: `python -m macbench_workloads.worker JOB_FILE EVENTS_FILE`."""

import contextlib
import os
import sys
import threading
import time
import traceback
from pathlib import Path

from macbench_shared.catalogue.failures import symptom_in
from macbench_shared.contract.job import Job
from macbench_workloads import subject, trial
from macbench_workloads.subject import Mistake, TrialFailed
from macbench_workloads.trial import Events


def main() -> None:
    started = time.perf_counter()
    threading.Thread(target=_end_with_agent, daemon=True).start()
    # When memory runs out, Linux should kill this process rather than the user's programs.
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    job = Job.from_json(Path(sys.argv[1]).read_text(encoding="utf-8"))
    events = Events(Path(sys.argv[2]))
    try:
        _work(job, events, started)
        events.send("done")
    except Exception as error:
        traceback.print_exc()
        failure = error if isinstance(error, TrialFailed) else _understood(error)
        mistake = isinstance(failure, Mistake)
        events.send("failed", status=failure.status, detail=str(failure), mistake=mistake)
    sys.stdout.flush()
    sys.stderr.flush()
    # Tearing a framework down takes seconds, and can hang after a device error.
    os._exit(0)


def _work(job: Job, events: Events, started: float) -> None:
    if job.task == "reference":
        trial.write_reference(job)
    elif job.task == "measure":
        trial.measure(job, events, started)
    else:
        subject.load(job)
        from macbench_workloads.keras import epochs

        epochs.train(job, events, started)


def _understood(error: Exception) -> TrialFailed:
    text = f"{type(error).__name__}: {error}"
    known = symptom_in(text)
    return TrialFailed(known.status, known.detail) if known else TrialFailed("crashed", text)


def _end_with_agent() -> None:
    """The agent holds standard input open, so it closes however the agent dies."""
    if sys.platform == "win32":
        # A pending read there makes the import of NumPy hang: numpy/numpy#24290.
        import _winapi
        import msvcrt

        with contextlib.suppress(OSError):
            while _winapi.PeekNamedPipe(msvcrt.get_osfhandle(0)):
                time.sleep(0.5)
    else:
        while os.read(0, 1):
            pass
    os._exit(1)


if __name__ == "__main__":
    main()
