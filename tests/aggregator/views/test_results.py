"""Every result: its filters, its pages, and how much of it is in memory at once."""

from macbench_aggregator.views import results
from tests.aggregator.ingest.test_holds import listed
from tests.synthetic import envelope, mac, payload, result, signed, suite, workstation


def test_results_take_the_leaderboards_filters(service):
    older = payload("older", [result()], mac(memory=36))
    older["software"]["packages"]["tensorflow"] = "2.16.2"
    sweep = [result(7.0, "vgg16", case={"batch_size": 4})]
    service.send(envelope("a", suite(5000) + sweep), signed(older, "older"))
    service.send(envelope("b", [result(), result(10, device="cpu")], workstation()))
    for filters, count in (
        ({}, 13),
        ({"framework": "suite"}, 12),
        ({"workload": "vgg16"}, 2),
        ({"workload": "score"}, 8),
        ({"vendor": "nvidia"}, 1),
        ({"device": "cpu"}, 1),
        ({"memory_gb": 36}, 1),
        ({"hardware": ["Apple M3 Max (40-core GPU, laptop)"], "batch_size": 64}, 2),
        ({"profile": "tuned"}, 0),
    ):
        assert len(listed(service, **filters)) == count, filters
    [empty] = results.batches(service.store, results.ResultFilters(profile="tuned"))
    assert empty.schema.names == list(results.PublishedResult.__annotations__)


def test_pages_and_batches_are_bounded_in_rows_however_large_the_reports(service, monkeypatch):
    monkeypatch.setattr(results, "BATCH_ROWS", 50)
    sizes = (40, 1, 40, 40, 3, 40, 40)
    for number, size in enumerate(sizes):
        crashes = [result(status="crashed", case={"batch_size": n + 1}) for n in range(size)]
        service.send(envelope(number, crashes))
    everything = listed(service)
    assert [row["batch_size"] for row in everything] == [n + 1 for s in sizes for n in range(s)]
    assert max(map(len, results.batches(service.store))) < 50 + 40
    for offset, limit in ((0, 1), (41, 40), (39, 100), (200, 10), (204, 10), (3, 10**30)):
        assert listed(service, offset=offset, limit=limit) == everything[offset : offset + limit]
