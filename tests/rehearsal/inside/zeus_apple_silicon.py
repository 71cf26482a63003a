"""Stands in for the library that reads an Apple chip's energy. The chip draws a steady 20 W."""

import os
import time
from types import SimpleNamespace


class AppleEnergyMonitor:
    def begin_window(self, name):
        if os.environ.get("PLANTED_POWER_CRASH"):
            os._exit(139)
        self._since = time.monotonic()

    def end_window(self, name):
        milliseconds = 1000 * (time.monotonic() - self._since)
        watts = {"cpu_total_mj": 4, "gpu_mj": 14, "dram_mj": 2}
        return SimpleNamespace(**{part: share * milliseconds for part, share in watts.items()})
