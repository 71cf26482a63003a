"""The board is a function of the reports, their contributors and the decisions."""

import contextlib
import random
from datetime import datetime, timedelta

import pytest

from macbench_aggregator.ingest import moderation, upkeep
from macbench_aggregator.ingest.admission import Contributor, Origin
from macbench_aggregator.ingest.arrival import prepare
from macbench_aggregator.service import Options
from macbench_aggregator.service.temporary import Submission, temporary_service
from macbench_aggregator.store.ledger import Decision
from macbench_shared.contract.envelope import open_report
from macbench_shared.contract.withdrawal import Withdrawal
from tests.aggregator.ingest.test_holds import listed
from tests.aggregator.views.test_standings import board
from tests.conftest import Inside
from tests.in_process import operate
from tests.synthetic import envelope, mac, result, suite

START = datetime(2026, 1, 1)


def outcome(service):
    """All that must not depend on the order."""
    series = [figures.series for figures in service.medians.of("cifar10-cnn")]
    held = sorted((row.id, row.hold, row.results) for row in moderation.held(service.store))
    return board(service, framework="all"), held, service.medians.fits(series)


def made_up_history(chance):
    """Reports from 16 contributors, with outliers, copies and failures, and decisions on them."""
    reports, earlier = [], []
    for number in range(36):
        speed = chance.lognormvariate(0, 0.1) * chance.choice([*[1] * 8, 2.1, 3, 0.1])
        results = chance.choice([suite(1000 * speed), [result(950 * speed), result(device="cpu")]])
        if earlier and chance.random() < 0.12:
            results = chance.choice(earlier)
        earlier.append(results)
        if chance.random() < 0.3:
            results = [*results, result(status="out_of_memory", case={"batch_size": 512})]
        key = chance.randrange(24)
        machine = mac(memory=chance.choice([36, 64]))
        body = envelope(key, results, machine, day=chance.randrange(9), label=str(number))
        origin = Origin(START + timedelta(chance.randrange(3)), 1 + key % 16, reviewed=False)
        reports.append((body, Contributor(unlimited=True, origin=origin)))
    actions = ["approve", "approve", "hide", "hide", "withdraw"]
    return reports, dict(zip(chance.sample(range(len(reports)), 5), actions, strict=True))


def play(service, reports, decisions, chance):
    """In batches of random sizes, with each decision at some time after its report."""
    order, due = chance.sample(range(len(reports)), len(reports)), []
    while order or due:
        size = chance.randint(1, 12)
        batch, order = order[:size], order[size:]
        for stored in [service.writer.submit(prepare(*reports[index])) for index in batch]:
            stored.result()
        due += [index for index in batch if index in decisions]
        if due and chance.random() < 0.6:
            index = due.pop(chance.randrange(len(due)))
            signed = open_report(reports[index][0])
            if decisions[index] == "withdraw":
                wish = Withdrawal(public_key=signed.report.public_key, report_id=signed.id)
                moderation.withdraw(service.store, wish)
            else:
                moderation.decide(service.store, decisions[index], [signed.id], None)


@pytest.mark.parametrize("seed", range(4))
def test_the_same_reports_and_decisions_give_the_same_standings_and_holds(seed, tmp_path):
    chance = random.Random(seed)
    reports, decisions = made_up_history(chance)
    outcomes = []
    for folder in (tmp_path / "first", tmp_path / "second"):
        folder.mkdir()
        with contextlib.closing(Inside(Options(), folder)) as service:
            play(service, reports, decisions, chance)
            outcomes.append(outcome(service))
    with contextlib.closing(Inside(Options(), folder)) as service:
        upkeep.rebuild(service.store)
        assert outcomes == [outcome(service)] * 2
    reasons = " ".join(reason for _, reason, _ in outcomes[0][1])
    assert "times the median" in reasons
    assert "repeat" in reasons


def test_an_outlier_is_held_once_its_series_fills_and_counts_again_if_it_empties(service):
    odd = service.send(envelope("odd", [result(2600)]))
    assert odd.held is None
    ids = [service.send(envelope(number, [result(1000 + number)])).id for number in range(9)]
    assert [(row.id, row.results) for row in moderation.held(service.store)] == [(odd.id, "all")]
    assert board(service)[0].machines == 9
    moderation.decide(service.store, "hide", ids[:1], None)
    assert moderation.held(service.store) == []
    assert odd.id in [row["report_id"] for row in listed(service)]


def test_of_two_copies_the_one_received_first_counts_whatever_date_the_other_claims(service):
    results = [result()]
    original = service.send(envelope("owner", results, day=5))
    assert "repeat" in service.send(envelope("thief", results, day=0)).held
    assert [row["report_id"] for row in listed(service)] == [original.id]


def test_an_import_does_not_depend_on_the_files_names(tmp_path):
    copied = [result(1020)]
    bodies = [envelope(n, [result(1000 + n)]) for n in range(12)]
    bodies += [envelope("odd", [result(2600)]), envelope("a", copied), envelope("b", copied, day=1)]
    seen = []
    for name, ordered in (("forwards", bodies), ("backwards", bodies[::-1])):
        (tmp_path / name).mkdir()
        for number, body in enumerate(ordered):
            (tmp_path / name / f"{number:02}.json").write_bytes(body)
        home = tmp_path / f"{name}-home"
        assert operate("import", tmp_path / name, home=home).stderr.count("is held out") == 2
        held = [line.split()[0] for line in operate("held", home=home).stdout.splitlines()]
        seen.append((operate("top", "--json", home=home).stdout, held))
    assert seen[0] == seen[1]
    assert open_report(bodies[-1]).id in seen[0][1]


def test_a_temporary_service_gives_each_contributor_one_vote_and_leaves_the_home_alone(home):
    reports = [open_report(envelope(n, [result(1000 + 100 * n)])) for n in range(5)]
    names = ["ann", "ann", "ann", "bob", "cat"]
    submissions = [Submission(*pair) for pair in zip(reports, names, strict=True)]
    with temporary_service(submissions, [Decision(0, START, "hide", reports[4].id)]) as service:
        (figures,) = service.medians.of("cifar10-cnn")
    assert (figures.machines, figures.contributors) == (4, 2)
    assert figures.median == pytest.approx(1200)
    assert list(home.iterdir()) == []
