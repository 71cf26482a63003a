import pytest

from macbench_agent.reports import comparison
from macbench_shared.contract.envelope import open_report
from tests import synthetic


def report(speed, case=None, **packages):
    ranked = {"tensorflow": "2.19.1", "keras": "3.16.0", "tensorflow-metal": "1.2.0"}
    software = {"python": "3.12.0", "packages": ranked | packages}
    result = synthetic.result([speed * (1 + 0.01 * number) for number in range(4)], case=case)
    return open_report(synthetic.envelope("a", [result], software=software)).report


@pytest.mark.parametrize(
    ("change", "word", "told"),
    [
        ({"tensorflow": "2.20.0"}, "slower", "tensorflow: 2.19.1 → 2.20.0"),
        ({"tensorflow-metal": "1.1.0"}, "no verdict", "tensorflow-metal: 1.2.0 → 1.1.0"),
        ({"case": {"workload_version": 2}}, "no verdict", "workload version: 1 → 2"),
    ],
)
def test_only_a_frameworks_release_may_differ_under_a_verdict(change, word, told):
    before, after = report(1000), report(600, **change)
    (pair,) = comparison.pairs(before, after)
    assert (pair.verdict.verdict, pair.verdict.ratio) == (word, pytest.approx(0.6))
    assert told in comparison.machine_changes(before, after) + pair.differences
