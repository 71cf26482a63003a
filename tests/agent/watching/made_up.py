"""Synthetic results of watched scripts."""

from tests import synthetic


def watched(step_seconds=0.5, device="gpu", work=None, loop=None, **changes):
    """A healthy loop, but for what is given. `changes` are conditions, or the result's fields."""
    names = ("parameters", "settings", "status")
    fields = {name: changes.pop(name) for name in names if name in changes}
    trial = synthetic.trial(step_seconds, device, **{"gpu_load": 0.95} | changes)
    each = {"samples": 8, "tokens": 800, "padded_tokens": 1000, "data_wait_seconds": 0.01}
    trial |= {"samples": [[1, step_seconds]] * 3, "work": [each | (work or {})] * 3, "check": None}
    case = {"workload": "own-watch-x", "device": device, "backend": "torch", "batch_size": 8}
    return {
        "case": case | ({"gpu_index": 0} if device == "gpu" else {}),
        "status": "ok",
        "parameters": 10**8,
        "settings": {"precision": "mixed_bfloat16"},
        "watched": {"loop": "trainer", "loader_workers": 0, "steps_taken": 4} | (loop or {}),
        "trials": [trial],
    } | fields
