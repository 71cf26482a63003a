"""The state of the machine around a trial. What cannot be read stays None."""

import contextlib
import time
from statistics import fmean
from typing import get_args

import psutil

from macbench_agent.machine.platforms.base import EnergyMeter, Platform
from macbench_agent.machine.platforms.nvidia import Card
from macbench_shared.contract.report import Conditions, Thermal

# The agent looks several times a second, so a gap this long means that it was not running.
SLEEP_GAP_SECONDS = 10.0
# By now the last worker's GPU load has faded, and this one is still importing its framework.
QUIET_MOMENT_SECONDS = 1.0
# A shorter window holds too few clock ticks for a share or a mean.
MIN_WINDOW_SECONDS = 0.4


def at_rest(platform: Platform) -> Conditions:
    """A half-second look at the machine before anything is measured."""
    on_mains, low_power = platform.power_state()
    return Conditions(
        on_mains=on_mains,
        low_power_mode=low_power,
        thermal=platform.thermal(None),
        other_cpu_load=platform.cpu_load(),
    )


class Watch:
    """Follows one worker. It starts no command while the worker is being timed, but for one look
    at a Mac's GPU load."""

    def __init__(self, platform: Platform, device: str, card: Card | None) -> None:
        self._platform, self._device, self._card = platform, device, card
        self._power = [platform.power_state()]
        self._started = self._last_look = platform.now()
        self._swap_at_start = platform.swap_bytes()
        self._thermal: set[Thermal | None] = set()
        self._slept = False
        self._gpu_loads: dict[str, float | None] = {}
        self._watts: list[float] = []
        # The clock, and processor seconds used by others, since sampling began.
        self._window: list[tuple[float, float]] = []
        self._joules: EnergyMeter = lambda: None
        self._sampling_since: float | None = None
        self._mean_watts: float | None = None
        self.swap_growth_bytes = 0
        self.peak_memory_bytes: int | None = None

    def look(self, worker: psutil.Process) -> None:
        now = self._platform.now()
        self._slept |= now - self._last_look > SLEEP_GAP_SECONDS
        self._last_look = now
        growth = self._platform.swap_bytes() - self._swap_at_start
        self.swap_growth_bytes = max(self.swap_growth_bytes, growth)
        self._thermal.add(self._platform.thermal(self._card))
        if now - self._started > QUIET_MOMENT_SECONDS:
            self._read_gpu_load("other")
        with contextlib.suppress(psutil.Error):
            ours = self._platform.processes_of(worker)
            if resident := sum(process.memory_info().rss for process in ours):
                self.peak_memory_bytes = max(self.peak_memory_bytes or 0, resident)
            if self._sampling_since is not None and resident:
                self._look_while_sampling([*ours, psutil.Process()], self._sampling_since)

    def begin_sampling(self) -> None:
        self._sampling_since = time.monotonic()
        self._joules = self._platform.energy_meter(self._device, self._card)

    def end_sampling(self) -> None:
        if self._sampling_since is None:
            return
        joules, seconds = self._joules(), time.monotonic() - self._sampling_since
        self._sampling_since = None
        if seconds >= MIN_WINDOW_SECONDS and joules and joules > 0:
            self._mean_watts = joules / seconds
        elif self._watts:
            self._mean_watts = fmean(self._watts)

    def conditions(self) -> Conditions:
        mains, low_power = zip(*self._power, self._platform.power_state(), strict=True)
        seen = [level for level in get_args(Thermal) if level in self._thermal]
        return Conditions(
            on_mains=min((state for state in mains if state is not None), default=None),
            low_power_mode=max((state for state in low_power if state is not None), default=None),
            thermal=seen[-1] if seen else None,
            other_cpu_load=self._other_cpu_load(),
            other_gpu_load=self._gpu_loads.get("other"),
            gpu_load=self._gpu_loads.get("own"),
            swap_growth_bytes=self.swap_growth_bytes,
            slept=self._slept,
            watts=self._mean_watts,
        )

    def _look_while_sampling(self, ours: list[psutil.Process], since: float) -> None:
        times = psutil.cpu_times()
        busy = times.user + times.system + getattr(times, "nice", 0) + getattr(times, "steal", 0)
        own = sum(sum(process.cpu_times()[:2]) for process in ours)
        self._window[1:] = [(time.monotonic(), busy - own)]
        if time.monotonic() - since > MIN_WINDOW_SECONDS:
            self._read_gpu_load("own")
        if self._card and (watts := self._card.watts()):
            self._watts.append(watts)

    def _other_cpu_load(self) -> float | None:
        if not self._window:
            return None
        (start, before), (end, after) = self._window[0], self._window[-1]
        if end - start < MIN_WINDOW_SECONDS:
            return None
        share = (after - before) / (end - start) / (psutil.cpu_count() or 1)
        return round(min(max(share, 0.0), 1.0), 3)

    def _read_gpu_load(self, moment: str) -> None:
        if self._device == "gpu" and moment not in self._gpu_loads:
            self._gpu_loads[moment] = self._platform.gpu_load(self._card)
