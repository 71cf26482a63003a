import random

import pytest

from macbench_shared.analysis import flags, narrative
from macbench_shared.analysis.statistics import climbs
from macbench_shared.contract.envelope import open_report
from tests import synthetic


def report_of(result, machine=None):
    return open_report(synthetic.envelope(results=[result], machine=machine)).report


def raised(result, machine=None):
    report = report_of(result, machine)
    return flags.result_flags(report.machine, report.results[0])


@pytest.mark.parametrize("workload", ["transformer-lm", "unet-triangles"])
def test_metal_results_without_a_placement_are_unranked_with_the_reason(workload):
    result = synthetic.result(5, workload)
    assert raised(result) == []
    del result["trials"][0]["cpu_operations"]
    assert (raised(result), flags.ON_CPU.excludes) == ([flags.ON_CPU], True)
    assert raised(result, synthetic.workstation()) == []
    result["case"]["backend"] = "mlx"
    assert raised(result) == []


@pytest.mark.parametrize(
    ("losses", "climbing"),
    [
        ([2.3, 2.4, 2.5, 2.6, 2.7, 2.8], True),
        ([2.3, 1.5, 0.9, 0.6, 0.5, 0.6, 1.1, 1.6, 2.0], True),
        ([2.3, 41.0, 9.0, 4.0, 2.9, 2.6, 2.4, 2.3, 2.2], False),
        ([2.3, 0.4, 0.1, 0.001, 0.001, 0.001, 0.01, 0.02, 0.03], False),
    ],
    ids=["from-the-start", "after-falling", "an-early-spike", "near-zero"],
)
def test_a_climbing_loss_is_flagged(losses, climbing):
    result = synthetic.result()
    result["trials"][0]["losses"] = losses
    assert raised(result) == [flags.CLIMBING] * climbing


def test_a_level_loss_with_dropouts_noise_does_not_climb():
    chance = random.Random(0)
    assert not any(climbs([chance.gauss(2.3, 0.05) for _ in range(n)]) for n in [6, 9, 20] * 300)


def test_a_slowdown_without_a_thermal_reading_is_not_blamed_on_heat():
    result = synthetic.result()
    result["trials"][0]["samples"] = [[1, 0.3 + 0.02 * number] for number in range(9)]
    said = " ".join(narrative.remarks(report_of(result, synthetic.mac() | {"virtual": True})))
    assert ("slowed down" in said, "heat" in said) == (True, False)


@pytest.mark.parametrize(
    ("case", "settings", "standard"),
    [
        ({"backend": "torch"}, {"onednn": True}, True),
        ({"backend": "jax"}, {"xla": True}, True),
        ({}, {"xla": True}, False),
        ({"precision": "mixed_float16"}, {"precision": "mixed_float16"}, True),
        ({"precision": "mixed_float16"}, {}, False),
    ],
)
def test_standard_allows_only_what_was_asked_for_or_cannot_be_switched(case, settings, standard):
    found = raised(synthetic.result(case=case) | {"settings": settings})
    assert found == ([] if standard else [flags.NOT_STANDARD])
