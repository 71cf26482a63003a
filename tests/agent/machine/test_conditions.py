import math

import psutil
import pytest

from macbench_agent.machine import conditions, lock
from tests.pretend import PretendPlatform


def test_sleep_and_a_pulled_plug_are_noticed_and_the_rest_stays_unknown():
    states, clock = iter([(True, None), (False, None)]), iter([0, 0.2, 900])
    platform = PretendPlatform(power_state=lambda: next(states), now=lambda: next(clock))
    watch = conditions.Monitor(platform, "cpu", None)
    watch.look(psutil.Process())
    watch.look(psutil.Process())
    seen = watch.conditions()
    assert (seen.slept, seen.on_mains, seen.low_power_mode, seen.watts) == (True, False, None, None)


def test_when_idle_waits_for_mains_power_and_a_quiet_processor(monkeypatch):
    monkeypatch.setattr(lock, "LOOK_AGAIN_SECONDS", 0)
    mains, loads, told = [False, *[True] * 7], [0, 0, 0.9, *[0] * lock.QUIET_LOOKS], []
    platform = PretendPlatform(
        power_state=lambda: (mains.pop(0), None), cpu_load=lambda: loads.pop(0)
    )
    lock.wait_until_idle(platform, None, math.inf, told.append)
    assert loads == []
    assert ["battery" in told[0], "CPU" in told[1]] == [True, True]


def test_when_idle_waits_for_the_gpu_only_if_it_is_to_be_used(monkeypatch):
    monkeypatch.setattr(lock, "LOOK_AGAIN_SECONDS", 0)
    loads, told = [0.9, 0, 0.9, *[0] * lock.QUIET_LOOKS], []
    platform = PretendPlatform(gpu_load=lambda _: loads.pop(0))
    lock.wait_until_idle(platform, None, math.inf, told.append)
    assert told == []
    lock.wait_until_idle(platform, 0, math.inf, told.append)
    assert (loads, ["GPU" in line for line in told]) == ([], [True])


def test_a_second_run_waits_for_the_first_until_its_time_limit():
    told = []
    with lock.MachineLock(math.inf, told.append):
        assert told == []
        with pytest.raises(lock.OutOfTime), lock.MachineLock(0, told.append):
            pass
    with lock.MachineLock(0, told.append):
        assert len(told) == 1
