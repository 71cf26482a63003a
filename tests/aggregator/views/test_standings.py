import contextlib
import os
import tempfile

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from macbench_aggregator.imports import prices
from macbench_aggregator.service import Options
from macbench_aggregator.views import compare, fleet, generations, report, value
from macbench_aggregator.views.filters import Filters
from macbench_aggregator.views.leaderboard import standings
from macbench_shared.catalogue.hardware import Family, family_of
from macbench_shared.contract.envelope import open_report
from tests.conftest import Inside
from tests.synthetic import envelope, mac, payload, result, signed, suite, workstation

CNN = Filters(workload="cifar10-cnn")
MAX, CARD = "Apple M3 Max (40-core GPU, laptop)", "NVIDIA GeForce RTX 4090 (24 GB, desktop)"
LAB = ("lab", "a long enough secret")


def board(service, **filters):
    return standings(service.medians.of, Filters(**filters))


uploads = st.tuples(
    st.integers(0, 5),
    st.sampled_from([30, 40]),
    st.sampled_from(["cifar10-cnn", "cifar10-tutorial"]),
    st.lists(st.floats(100, 5000), min_size=1, max_size=3),
    st.booleans(),
)


@settings(max_examples=20)
@given(st.lists(uploads, min_size=1, max_size=25))
def test_standings_match_pandas(sent):
    with tempfile.TemporaryDirectory() as home, pytest.MonkeyPatch.context() as patch:
        patch.setitem(os.environ, "MACBENCH_HOME", home)
        with contextlib.closing(Inside(Options())) as service:
            service.send(
                *(
                    envelope(key, [result(speeds, workload, on_mains=mains)], mac(cores=cores))
                    for key, cores, workload, speeds, mains in sent
                )
            )
            rows = [row for row in board(service) if row.rank]
    frame = pd.DataFrame(sent, columns=["key", "cores", "workload", "speeds", "mains"])
    frame["speed"] = [1 / (1 / pd.Series(speeds)).median() for speeds in frame.speeds]
    machines = frame[frame.mains].groupby(["workload", "cores", "key"]).speed.median()
    expected = {
        group: pytest.approx([len(speeds), *speeds.quantile([0.25, 0.5, 0.75])], rel=1e-5)
        for group, speeds in machines.groupby(["workload", "cores"])
    }
    assert expected == {
        (row.workload, row.cores): [row.machines, row.lower_quartile, row.speed, row.upper_quartile]
        for row in rows
    }
    for first, second in zip(rows, rows[1:], strict=False):  # noqa: RUF007
        if first.workload == second.workload:
            assert (first.rank, second.rank, first.speed >= second.speed) == (1, 2, True)


def test_a_machine_that_submits_a_thousand_times_counts_once(service):
    service.send(*(envelope("eager", [result(5000)], day=day) for day in range(999)))
    service.send(envelope("eager", [result(5000)]), envelope("b"), envelope("c", [result(1100)]))
    (row,) = board(service)
    assert (row.machines, row.speed, row.provisional) == (3, pytest.approx(1100), False)


def test_the_score_needs_all_five_workloads_and_says_why_it_is_missing(service):
    short = suite(2000)
    short[5] = result(workload="vgg16", status="out_of_memory")
    service.send(envelope("a", suite(2000)), envelope("b", short, mac("Apple M1", 8, 8)))
    service.send(envelope("c", suite(2000)[:3], workstation()))
    first, second = board(service, workload="score")
    assert first.score_gflops == pytest.approx(2000)
    assert (second.rank, second.speed, second.note) == (
        None,
        None,
        "out of memory: 1 machine with 8 GB",
    )


def test_what_does_not_count_is_shown_with_its_reason(service):
    unchecked, misplaced, changed = result(), result(), result() | {"settings": {"tf32": True}}
    del unchecked["trials"][0]["check"]
    misplaced["trials"][0]["ran_on"] = "cpu"
    spoiled = [result(low_power_mode=True), result(swap_growth_bytes=2**31), result(on_mains=False)]
    results = [unchecked, misplaced, changed, *spoiled, result(status="incorrect")]
    service.send(*(envelope(number, [each]) for number, each in enumerate(results)))
    service.send(envelope("r", machine=mac() | {"rosetta": True}))
    (row,) = board(service)
    assert (row.rank, row.speed, row.status) == (None, None, "incorrect")
    for reason in (
        "confirmed): 2",
        "standard settings",
        "Low Power",
        "swapping",
        "battery",
        "Rosetta",
    ):
        assert reason in row.note


def test_only_like_ranks_with_like(service):
    torch = {"python": "3.12.0", "packages": {"torch": "2.13.0", "keras": "3.16.0"}}
    own = {"python": "3.12.0", "packages": {"tensorflow": "2.19.1", "keras": "3.16.0"}}
    tuned = result(case={"profile": "tuned"}) | {"settings": {"precision": "mixed_float16"}}
    service.send(
        envelope("a", [result(), result(device="cpu"), tuned, result(case={"batch_size": 8})]),
        envelope("b", [result(3000, case={"backend": "torch"})], software=torch),
        envelope("c", software=own | {"other_builds": ["tensorflow"]}),
    )
    assert [(row.rank, row.machines) for row in board(service)] == [(1, 1)] * 5
    assert len(board(service, framework="all")) == 6
    assert board(service, profile="tuned")[0].precision == "mixed_float16"
    (best,) = board(service, backend="best", device="gpu", profile="standard", batch_size=64)
    assert best.backend == "torch"


def test_cores_form_and_virtual_machines_stay_apart_and_filters_choose(service):
    machines = [mac(), mac(cores=30, memory=36), mac(form="desktop"), workstation()]
    machines.append(workstation() | {"virtual": True})
    service.send(*(envelope(number, machine=machine) for number, machine in enumerate(machines)))
    assert len(board(service)) == 5
    assert len(board(service, vendor="apple", generation="M3", tier="Max")) == 3
    assert [row.cores for row in board(service, memory_gb=36)] == [30]


@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("Apple M12 Extreme", ("Apple", "M12", "Extreme")),
        ("Apple M4", ("Apple", "M4", "base")),
        ("Apple A18 Pro", ("Apple", "A18", "Pro")),
        ("NVIDIA GeForce RTX 7090 Ti", ("NVIDIA", "RTX 70", "GeForce")),
        ("NVIDIA RTX 6000 Ada Generation", ("NVIDIA", "Ada", "workstation")),
        ("Quadro RTX 4000", ("NVIDIA", "Turing", "workstation")),
        ("NVIDIA H100 80GB HBM3", ("NVIDIA", "Hopper", "data centre")),
        ("Tesla V100-SXM2-16GB", ("NVIDIA", "Volta", "data centre")),
        ("AMD EPYC", ("AMD", None, None)),
    ],
)
def test_a_chip_is_placed_by_its_name(name, family):
    assert family_of(name) == Family(*family)


def test_a_generations_gain_is_over_its_like(service):
    chips = [
        ("M2", 30, 800),
        ("M2", 38, 1000),
        ("M3", 30, 1000),
        ("M3", 40, 1500),
        ("M10", 90, 3000),
    ]
    service.send(
        *(
            envelope(chip, [result(chip[2])], mac(f"Apple {chip[0]} Max", chip[1]))
            for chip in chips
        ),
        envelope("desk", machine=mac(form="desktop")),
        envelope("card", machine=workstation()),
    )
    rows = generations.generations(service.medians.of, CNN, [])
    gains = {row.hardware[6:]: row.gain_percent and round(row.gain_percent) for row in rows[:-1]}
    assert gains["M3 Max (30-core GPU, laptop)"] == 25
    assert gains["M3 Max (40-core GPU, laptop)"] == 50
    assert gains["M3 Max (40-core GPU, desktop)"] is None
    assert (rows[-2].generation, round(rows[-2].gain_percent), rows[-1].hardware) == (
        "M10",
        100,
        CARD,
    )


def test_a_comparison_says_only_what_the_data_show(service):
    sizes = [
        result(900, case={"batch_size": 128}),
        result(status="swapping", case={"batch_size": 256}),
    ]
    own = [result(), result(100, device="cpu"), result(50, "vgg16"), result(9, "rps-large"), *sizes]
    theirs = [
        result(5000),
        result(55, "vgg16"),
        result(workload="rps-large", status="out_of_memory"),
    ]
    service.send(envelope("a", own), envelope("b", theirs, workstation()))
    rows = compare.compare(service.medians.of, Filters(), [MAX, CARD])
    found = {row.workload: row for row in rows if row.hardware == CARD}
    verdicts = [found[name].verdict for name in ("cifar10-cnn", "vgg16", "rps-large", "score")]
    assert verdicts == ["faster", "no clear difference", "out of memory", "no data"]
    assert found["cifar10-cnn"].ratio_low < 5 < found["cifar10-cnn"].ratio_high
    assert [round(row.gpu_speedup) for row in rows if row.gpu_speedup] == [10]
    assert [p.batch_size for p in compare.curves(service.medians.of, CNN, [MAX])] == [64, 128, 256]
    assert compare.fits(service.medians, CNN, [MAX]) == [compare.Fit(MAX, 64, 128, 256)]


def test_value_uses_the_newest_price_or_the_visitors_own(service):
    service.send(envelope("a", [result(watts=50.0)]), envelope("b", [result(5000)], workstation()))
    listed = prices.parse(
        b"hardware,price,currency,date,source\n"
        b"Apple M3 Max,2000,USD,2026-06-01,synthetic\napple m3 max,4000,USD,2025-01-01,synthetic"
    )
    card, apple = value.value(service.medians.of, CNN, listed, {CARD: 3000}, "usd", 2500)
    assert (card.price_source, card.best_within_budget) == (value.TYPED, False)
    assert (round(apple.speed_per_1000), round(apple.speed_per_watt)) == (500, 20)
    assert apple.best_within_budget


def test_a_slow_report_is_told_its_likely_cause(service):
    slow = envelope("slow", [result(600, thermal="heavy")])
    service.send(slow, *(envelope(number) for number in range(4)))
    (row,) = report.placings(service.medians.of, open_report(slow).report)
    assert row.standing.startswith("60% of the median of 5 machines like it: slow.")
    assert "thermal pressure" in row.standing


def test_a_fleet_shows_who_got_slower_after_an_upgrade_and_who_lags(service):
    for day in range(6):
        for label, speed in (
            ("steady", 1000),
            ("twin", 1010),
            ("upgraded", 1000 - 300 * (day > 2)),
        ):
            system = {"os": "macos", "os_version": "27" if speed == 700 else "26"}
            fields = {"day": day, "group": LAB, "label": label, "system": system}
            service.send(envelope(label, [result(speed + day)], **fields))
    (steady, twin, upgraded), points = fleet.of(service.medians, "Lab")
    assert [steady.got_slower, steady.lags_twins, twin.got_slower, twin.lags_twins] == [None] * 4
    assert upgraded.got_slower.startswith("-30% in cifar10-cnn")
    assert upgraded.lags_twins.startswith("-30% in cifar10-cnn")
    assert [point.upgrade for point in points if point.upgrade] == ["os_version: 26 → 27"]


def test_a_group_is_joined_only_with_its_secret(service):
    founder = envelope("founder", group=LAB)
    service.send(founder)
    guess = service.send(envelope("guesser", group=("lab", "some other secret")))
    proof = open_report(founder).report.group.model_dump()
    copy = service.send(signed(payload("copier") | {"group": proof}, "copier"))
    assert "secret is wrong" in guess.notice
    assert "secret is wrong" in copy.notice
    assert len(fleet.of(service.medians, "lab")[0]) == 1
