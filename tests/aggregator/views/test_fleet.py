import pytest

from macbench_aggregator.views import fleet
from tests.synthetic import envelope, result

LAB = ("lab", "a long enough secret")


@pytest.mark.parametrize(
    ("packages", "case", "slower"),
    [
        ({"tensorflow": "2.20.0"}, None, True),
        ({"tensorflow-metal": "1.1.0"}, None, False),
        ({}, {"workload_version": 2}, False),
    ],
)
def test_a_series_goes_on_across_a_frameworks_release_only(service, packages, case, slower):
    ranked = {"tensorflow": "2.19.1", "keras": "3.16.0", "tensorflow-metal": "1.2.0"}
    for day, (speed, changed) in enumerate([(1000, {}), (600, packages)]):
        software = {"python": "3.12.0", "packages": ranked | changed}
        measured = result([speed, speed + 1, speed + 2], case=case if day else None)
        service.send(envelope("a", [measured], day=day, group=LAB, software=software))
    (row,), points = fleet.of(service.medians, "lab")
    assert bool(row.got_slower) == slower
    assert [point.case for point in points].count(points[0].case) == 1 + slower
