"""A synthetic lab: machines that report every night up to last night, with chosen troubles."""

import functools
from datetime import UTC, datetime, timedelta
from unittest import mock

from macbench_shared.contract import groups
from tests import synthetic
from tests.synthetic import result

LAB = ("lab", "a long enough secret")
TODAY = datetime.now(UTC).replace(microsecond=0)
UPGRADED = {"system": {"os": "macos", "os_version": "27"}}
# Stretching a secret takes 50 ms by design, and these reports all have the same one.
_stretched = functools.cache(groups.scrypt)


def report(label, days_ago, results, machine=None, **fields):
    usual = {"started_at": (TODAY - timedelta(days_ago)).isoformat(), "group": LAB, "label": label}
    with mock.patch.object(groups, "scrypt", _stretched):
        return synthetic.envelope(label, results, machine, **usual | fields)


def nights(label, *stretches, ended_days_ago=1):
    """Each stretch is a number of nights, a function that makes the results, and other fields."""
    plan = [(make, fields) for count, make, fields in stretches for _ in range(count)]
    return [
        report(label, len(plan) - night - 1 + ended_days_ago, make(), **fields)
        for night, (make, fields) in enumerate(plan)
    ]


def at(speed=1000.0, **options):
    return lambda: [result(speed, **options)]


def two_cards(first, second):
    def results():
        made = [result(first), result(second)]
        made[1]["case"]["gpu_index"] = 1
        return made

    machine = synthetic.workstation()
    return results, {"machine": machine | {"gpus": machine["gpus"] * 2}}


def troubled():
    """For each machine, the trouble that must be named, or None, and its reports."""
    well, card = (5, at(), {}), {"machine": synthetic.workstation("NVIDIA RTX A6000", 48)}
    small = {"machine": synthetic.mac("Apple M1", 8, 8)}
    no_card = {"machine": card["machine"] | {"gpus": []}}

    def too_large():
        return [result(300), result(workload="unet-triangles", status="out_of_memory")]

    def out_of_memory():
        return [result(status="out_of_memory") | {"detail": "An allocation failed."}]

    stories = {
        "Wrong": ("incorrect", well, (2, at(status="incorrect"), UPGRADED)),
        "Driverless": ("lost_gpu", (5, at(), card), (1, at(100, device="cpu"), no_card)),
        "Full": ("failing", well, (2, out_of_memory, {})),
        "Upgraded": ("slower", well, (12, at(700), UPGRADED)),
        "Two cards": ("slower", (5, *two_cards(9000, 9000)), (3, *two_cards(9000, 7200))),
        "Doubted": ("held", well, (2, at(), {"duration_seconds": 0.1})),
        "Frugal": ("not_counted", well, (2, at(600, low_power_mode=True), {})),
        "Unplugged": ("not_counted", well, (1, at(900, on_mains=False), {})),
        "Clockless": ("wrong_clock", well, (1, at(), {"started_at": "2099-01-01T00:00:00Z"})),
        "Dusty": ("lagging", (5, at(800), {})),
        "Steady": (None, (9, at(), {})),
        "Fixed": (None, well, (3, at(700), {}), (1, at(status="crashed"), {}), (1, at(), {})),
        "Small": (None, (5, too_large, small)),
        "Newcomer": (None, (1, at(), {})),
    }
    lab = {name: (trouble, nights(name, *plan)) for name, (trouble, *plan) in stories.items()}
    return lab | {"Gone": ("silent", nights("Gone", well, ended_days_ago=10))}
