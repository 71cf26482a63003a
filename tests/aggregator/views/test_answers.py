"""Compare, Generations, Value, Report and a hardware's page, without a browser."""

import pytest

from macbench_aggregator.imports import prices
from macbench_aggregator.views import compare, generations, hardware, listings, report, value
from macbench_aggregator.views.filters import Filters
from macbench_shared.catalogue.workloads import HEADLINE
from macbench_shared.contract.envelope import open_report
from tests import market
from tests.aggregator.views.test_standings import CNN, invention
from tests.market import CARD, LARGE, M1, MAX, suites_software
from tests.synthetic import envelope, mac, result, workstation

OLD = suites_software(tensorflow="2.16.2")


def placed(service, body):
    rows = report.placings(service.medians, open_report(body).report)
    return rows[0], " ".join(report.conclusion(rows))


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
    assert verdicts == ["faster", "no clear difference", "does not fit", "no data"]
    assert found["cifar10-cnn"].ratio_low < 5 < found["cifar10-cnn"].ratio_high
    assert [round(row.gpu_speedup) for row in rows if row.gpu_speedup] == [10]
    assert [p.batch_size for p in compare.curves(service.medians.of, CNN, [MAX])] == [64, 128, 256]
    (fit,) = compare.fits(service.medians, CNN, [MAX])
    assert (fit.memory_gb, fit.largest_batch, fit.failed_at_batch) == (64, 128, 256)


def test_two_sizes_of_memory_are_two_purchases(service):
    service.send(*market.reports())
    names = [f"{M1} with 8 GB", f"{M1} with 16 GB"]
    assert {*names, M1} <= set(listings.choices(service.medians))
    rows = compare.compare(service.medians.of, Filters(), names)
    assert [row.ratio for row in rows if row.workload == HEADLINE] == pytest.approx([1, 335 / 300])
    assert compare.conclusion([row for row in rows if row.workload == LARGE]) == [
        f"{names[0]}: does not fit.",
        f"{names[1]} runs it, at 47.9 tokens/s.",
    ]
    small, large = hardware.capacities(service.medians, Filters(), M1)
    assert (small.memory_gb, small.does_not_fit, LARGE in large.runs) == (8, LARGE, True)


def test_all_releases_are_told_apart_in_every_view(service):
    service.send(envelope("a"), envelope("b", [result(2000)], software=OLD))
    service.send(envelope("c", [result(5000)], workstation()))
    filters, medians = CNN.but(framework="all", backend="best"), service.medians
    rows = compare.answered(compare.compare(medians.of, filters, [MAX, CARD]))
    assert [(row.label, round(row.ratio)) for row in rows] == [
        (MAX, 1),
        (f"{MAX} · Keras 3.16 on tensorflow 2.16", 2),
        (CARD, 5),
    ]
    for found in (
        compare.curves(medians.of, filters, [MAX]),
        generations.generations(medians.of, filters, [MAX]),
        hardware.workloads(medians, filters, MAX),
        value.value(medians, filters.but(vendor="Apple"), [], "USD", None)[0],
    ):
        assert {row.software for row in found} == {"TensorFlow", "Keras 3.16 on tensorflow 2.16"}


def test_a_generations_gain_is_over_its_like(service):
    chips = [("M2", 30, 800), ("M2", 38, 1000), ("M3", 30, 1000), ("M3", 40, 1500)]
    service.send(
        *(
            envelope(chip, [result(chip[2])], mac(f"Apple {chip[0]} Max", chip[1]))
            for chip in [*chips, ("M10", 90, 3000)]
        ),
        envelope("desk", machine=mac(form="desktop")),
        envelope("card", [result(6000)], workstation()),
    )
    rows = generations.generations(service.medians.of, CNN, [], MAX)
    gains = {row.hardware.removeprefix("Apple "): row.gain for row in rows}
    assert gains["M3 Max (30-core GPU, laptop)"] == "+25%"
    assert gains["M3 Max (40-core GPU, laptop)"] == "+50%"
    assert gains["M3 Max (40-core GPU, desktop)"] is None
    assert gains["M10 Max (90-core GPU, laptop)"] == "+100%"
    assert [row.multiple for row in rows] == pytest.approx([row.speed / 1500 for row in rows])
    assert CARD in gains


def test_invented_chips_cost_generations_only_their_own_rows(service, monkeypatch):
    for batch in range(5):
        service.send(invention("liar", [f"Apple A{n + 1} Max v{batch}" for n in range(64)], 100))
    looks, order = [], generations.generation_order
    monkeypatch.setattr(generations, "generation_order", lambda g: looks.append(g) or order(g))
    rows = generations.generations(service.medians.of, CNN, [])
    assert len(rows) == 320
    assert len(looks) <= 2 * len(rows)
    assert not any(row.gain_over for row in rows)


def test_value_gives_both_answers_from_listed_and_typed_prices(service):
    service.send(envelope("a", [result(watts=50.0)]), envelope("b", [result(5000)], workstation()))
    service.send(envelope("c", [result(400)], mac("Apple M1", 8)))
    service.send(invention("liar", ["RTX 4090", "4090"], 90_000))
    prices.add(
        service.store,
        b"hardware,price,currency,date,source\n"
        b"Apple M3 Max,2000,USD,2026-06-01,synthetic\napple m3 max,4000,USD,2025-01-01,synthetic",
    )
    typed = [("4090", 3000), ("m1", 500), ("RTX 5090", 4000)]
    rows, notices = value.value(service.medians, CNN, typed, "usd", 2500)
    card, apple = rows[:2]
    assert (card.price_source, card.most_for_the_money) == (value.TYPED, True)
    assert (round(apple.speed_per_1000), round(apple.speed_per_watt)) == (500, 20)
    assert [row.hardware for row in rows if row.best_within_budget] == [MAX]
    assert value.conclusion(rows, 2500) == [
        f"Fastest within your budget: {MAX}, 1,000 samples/s for 2,000 USD.",
        f"Most speed for the money: {CARD}, 5,000 samples/s for 3,000 USD.",
        f"Most speed for the money within your budget: {M1}, 400 samples/s for 500 USD.",
    ]
    assert "'RTX 5090' matches no hardware that is known here." in notices


@pytest.mark.parametrize(
    "line",
    [
        *("RTX 4090=1999", " RTX 4090 = 1,999 ", "RTX 4090: $1,999.00", "RTX 4090 €1.999"),
        *("RTX 4090\t1 999", "RTX 4090; 1999,00 €", "RTX 4090 = 1999 USD", "RTX 4090 = EUR 1999"),
        *("RTX 4090, 1999", "RTX 4090 1999", "RTX 4090 - 1,999"),
    ],
)
def test_a_price_is_read_as_people_type_it(line):
    assert value.read_entries([line]) == ([("RTX 4090", 1999)], [])


@pytest.mark.parametrize("line", ["RTX 4090", "=5", "M3 = cheap", "M3 = -5", "M3 = 0", "M3 = nan"])
def test_a_line_that_is_no_price_is_named_and_the_others_are_used(line):
    typed, (fault,) = value.read_entries([line, "M1 = 900"])
    assert (typed, line in fault) == ([("M1", 900)], True)


def test_a_report_is_compared_with_the_others_only(service):
    mine = envelope("mine", [result(2600, thermal="heavy")])
    service.send(mine)
    assert "No other machine" in placed(service, mine)[1]
    service.send(envelope("peer", [result(4000)]), envelope("mine", [result(2610)], day=1))
    row, verdict = placed(service, mine)
    assert row.standing.startswith("65% of the median of 1 machine like it: slow.")
    assert verdict.startswith("This machine is slow: 65% of the median of 1 other machine")
    assert "thermal pressure" in verdict


def test_a_report_on_another_release_stands_against_the_suites(service):
    mine = envelope("mine", [result(700)], software=OLD)
    service.send(mine, envelope("a"), envelope("b", [result(700)], software=OLD))
    service.send(envelope("mine", [result(500)], day=1))
    row, verdict = placed(service, mine)
    assert "70% of the median of 1 machine like it on the suite's release" in row.standing
    assert "Keras 3.16 on tensorflow 2.16, may be the cause" in verdict


def test_a_figure_leads_to_every_report_behind_it(service):
    sent = [envelope(n % 20, [result(1000 + n)], day=n) for n in range(30)]
    service.send(*sent, envelope("other", machine=workstation()))
    pages = [hardware.evidence(service.store, service.medians, CNN, MAX, n) for n in (1, 2, 3)]
    assert [len(page) for page in pages] == [25, 5, 0]
    assert {row.report_id for page in pages for row in page} == {open_report(e).id for e in sent}
    speeds = sorted(round(row.speed) for row in hardware.machines(service.medians, CNN, MAX))
    assert speeds == sorted([*range(1010, 1020), *range(1010, 1020)])


def test_a_page_opens_on_what_has_data(service):
    def opens(*among):
        filters = listings.opening(service.medians, Filters(backend="best"), among)
        return filters.workload, filters.device, filters.framework

    assert opens() == ("resnet50-imagenet", "gpu", "suite")
    service.send(envelope("old", [result(9, "vgg16", "cpu")], software=OLD))
    assert opens() == ("vgg16", "cpu", "all")
    short = market.finetuning(50, sequence_length=32, profile="stock")
    service.send(envelope("short", [short], workstation(), software=suites_software()))
    (row,) = hardware.workloads(service.medians, listings.opening(service.medians, Filters()), CARD)
    assert (row.workload, row.sequence_length, row.profile) == (HEADLINE, 32, "stock")
    service.send(envelope("a", [result(9, "rps-small")], mac("Apple M2", 10)))
    assert opens() == ("rps-small", "gpu", "suite")
    service.send(*market.reports())
    assert opens() == (HEADLINE, "gpu", "suite")
    assert opens("Apple M2 (10-core GPU, laptop)")[0] == "rps-small"


def test_an_absurd_memory_size_is_not_offered(service):
    service.send(envelope("a"), envelope("odd", machine=mac() | {"memory_bytes": 2**60}))
    assert listings.memory_sizes(service.medians) == {MAX: [64]}
