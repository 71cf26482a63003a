"""How long a trial will take, learnt from the trials so far."""

from macbench_shared.analysis.summary import samples_per_second
from macbench_shared.catalogue.workloads import WORKLOADS
from macbench_shared.contract.job import MIN_SAMPLES, Budget
from macbench_shared.contract.report import Case, Result

# First guesses, replaced by what this machine shows: GFLOP/s, and seconds to import and trace.
GUESSED_GFLOPS = {"cpu": 60.0, "gpu": 2000.0}
GUESSED_STARTUP_SECONDS = 15.0


class Forecast:
    def __init__(self, cooldown_seconds: float = 0, search_seconds: float = 0) -> None:
        self._cooldown_seconds, self._search_seconds = cooldown_seconds, search_seconds
        self._gflops: dict[str, float] = {}
        self._known: dict[Case, float] = {}

    def learn(self, result: Result) -> None:
        if rate := samples_per_second(result):
            self._known[result.case] = result.trials[-1].duration_seconds
            if workload := WORKLOADS.get(result.case.workload):
                # The best so far: small workloads say little about the speed of large ones.
                device, gflops = result.case.device, rate * workload.training_gflop
                self._gflops[device] = max(self._gflops.get(device, 0), gflops)

    def seconds(self, case: Case) -> float:
        if case in self._known:
            return self._known[case] + self._cooldown_seconds
        workload, budget = WORKLOADS.get(case.workload), Budget()
        gflop = workload.training_gflop * case.batch_size if workload else 0
        step = gflop / self._gflops.get(case.device, GUESSED_GFLOPS[case.device])
        warmup = max(step, min(30 * step, budget.warmup_seconds), 2)
        usual = min(20 * step, budget.sampling_seconds)
        sampling = max(MIN_SAMPLES * step, case.sustain_seconds or usual, 3)
        before = self._cooldown_seconds + (self._search_seconds if case.profile == "tuned" else 0)
        return before + GUESSED_STARTUP_SECONDS + step + warmup + sampling
