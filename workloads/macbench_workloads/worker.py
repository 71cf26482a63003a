"""The worker process: `python -m macbench_workloads.worker JOB_FILE EVENTS_FILE`."""

import contextlib
import os
import re
import sys
import threading
import time
import traceback
from pathlib import Path

from macbench_shared.contract.job import Job
from macbench_workloads.events import Events, Mistake, TrialFailed

_OUT_OF_MEMORY = re.compile(
    r"MemoryError|ResourceExhausted|RESOURCE_EXHAUSTED|out of memory|can't allocate memory"
    r"|bad_alloc|ALLOC_FAILED|\[metal::malloc\]",
    re.IGNORECASE,
)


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
    except TrialFailed as failure:
        traceback.print_exc()
        mistake = isinstance(failure, Mistake)
        events.send("failed", status=failure.status, detail=str(failure), mistake=mistake)
    except Exception as error:
        traceback.print_exc()
        detail = f"{type(error).__name__}: {error}"
        if _OUT_OF_MEMORY.search(detail):
            events.send("failed", status="out_of_memory", detail="An allocation failed.")
        else:
            events.send("failed", status="crashed", detail=detail)
    sys.stdout.flush()
    sys.stderr.flush()
    # Tearing a framework down takes seconds, and can hang after a device error.
    os._exit(0)


def _work(job: Job, events: Events, started: float) -> None:
    from macbench_workloads.keras import backends

    backend = backends.load(job)

    from macbench_workloads import trial

    if job.task == "reference":
        trial.write_reference(backend, job)
    elif job.task == "measure":
        trial.measure(backend, job, events, started)
    else:
        from macbench_workloads.keras import epochs

        epochs.train(backend, job, events)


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
