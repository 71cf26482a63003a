"""Liars, floods and the operator's decisions."""

import json
import threading

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from structlog.testing import capture_logs
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from macbench_aggregator.ingest import moderation, upkeep, writer
from macbench_aggregator.ingest.admission import Admission, Contributor, Refusal
from macbench_aggregator.ingest.arrival import prepare
from macbench_aggregator.store import backups, ledger
from macbench_aggregator.store.database import Unavailable
from macbench_aggregator.views import fleet
from macbench_aggregator.views.report import placings
from macbench_shared.contract.envelope import InvalidEnvelope, open_report
from macbench_shared.contract.withdrawal import Withdrawal
from tests.aggregator.views.test_standings import board
from tests.in_process import App
from tests.mutation import mutated
from tests.programs import Server
from tests.synthetic import envelope, mac, payload, result, signed, suite, workstation

DISGUISED = mac() | {"gpus": [mac()["gpus"][0] | {"vendor": "other"}]}
LOWER_CASE = mac() | {"gpus": [DISGUISED["gpus"][0] | {"name": "apple m4 max"}]}


@pytest.mark.parametrize(
    ("report", "reason"),
    [
        (envelope(results=[result(1e6)]), "more than this hardware can do"),
        (envelope(results=suite(500_000)[:1], machine=DISGUISED), "more than this hardware"),
        (envelope(results=suite(500_000)[:1], machine=LOWER_CASE), "more than this hardware"),
        (envelope(duration_seconds=0.5), "timings add up"),
        (envelope(results=[result() | {"parameters": 7}]), "7 parameters"),
        (envelope(machine=mac("Apple M1", 64)), "not made with 64 GPU cores"),
        (envelope(machine=workstation() | {"chip": "Apple M2"}), "cannot drive"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_implausible_report_is_kept_but_held_until_approved(service, report, reason):
    stored = service.send(report)
    assert (stored.new, reason in stored.held, board(service)) == (True, True, [])
    assert service.send(report).held == stored.held
    moderation.decide(service.store, "approve", [stored.id], None)
    assert len(board(service)) == 1


def test_only_a_virtual_mac_may_have_the_paravirtual_gpu(service):
    machine = mac("Apple M1 (Virtual)")
    machine["gpus"][0] |= {"name": "Apple Paravirtual device", "cores": None}
    assert service.send(envelope("virtual", machine=machine | {"virtual": True})).held is None
    assert "does not belong" in service.send(envelope("real", machine=machine)).held


def test_winograd_leaves_room_above_the_nominal_peak(service):
    assert service.send(envelope(results=suite(3 * 82_000), machine=workstation())).held is None


def test_another_keys_timings_are_held_but_ones_own_are_not(service):
    results = [result()]
    service.send(envelope("a", results))
    assert "repeat" in service.send(envelope("b", results)).held
    assert service.send(envelope("a", results, day=1)).held is None


def test_one_liar_cannot_move_a_well_filled_group(service):
    service.send(*(envelope(number, [result(1000 + number)]) for number in range(11)))
    assert "times the median" in service.send(envelope("liar", [result(2500)])).held
    service.send(*(envelope("liar", [result(1900)], day=day) for day in range(50)))
    assert board(service)[0].speed == pytest.approx(1005.5)


def test_holds_and_decisions_survive_a_rebuild_and_can_be_undone(service):
    service.send(*(envelope(number) for number in range(11)))
    outliers = [service.send(envelope(name, [result(9000)])).id for name in ("x", "y")]
    hidden, banned = service.send(envelope("hidden")).id, envelope("banned")
    service.send(banned)
    key = open_report(banned).report.public_key
    for action, subject in (("approve", outliers[0]), ("hide", hidden), ("ban", key)):
        moderation.decide(service.store, action, [subject], "testing")
    with pytest.raises(Refusal, match="banned"):
        service.send(envelope("banned", day=1))
    before = board(service)
    assert upkeep.rebuild(service.store) == (15, [])
    assert (board(service), before[0].machines) == (before, 12)
    assert [row.id for row in moderation.held(service.store)] == outliers[1:]
    moderation.decide(service.store, "unhide", [hidden], None)
    moderation.decide(service.store, "unban", [key], None)
    with service.store.reading() as db:
        assert (board(service)[0].machines, len(ledger.decisions(db))) == (14, 5)


def test_one_machine_sets_neither_a_groups_watts_nor_its_gpu_speedup(service):
    service.send(*(envelope(number) for number in range(5)))
    service.send(envelope("liar", [result(watts=0.01), result(1, device="cpu")]))
    row = board(service, device="gpu")[0]
    assert (row.machines, row.watts, row.gpu_speedup) == (6, None, None)


def test_a_cpu_result_that_does_not_count_gives_no_speedup(service):
    service.send(envelope(results=[result(), result(10, device="cpu", on_mains=False)]))
    assert board(service, device="gpu")[0].gpu_speedup is None


def test_another_plugin_release_or_workload_version_shares_no_median(service):
    for release, speed in (("1.2.0", 1000), ("1.1.0", 500)):
        fields = payload(release, [result(speed)])
        fields["software"]["packages"]["tensorflow-metal"] = release
        service.send(signed(fields, release))
    service.send(envelope("later", [result(100, case={"workload_version": 2})]))
    assert [row.speed for row in board(service)] == pytest.approx([1000])
    assert [row.speed for row in board(service, framework="all")] == pytest.approx([1000, 500])


def test_an_approved_report_founds_its_group(service):
    held = service.send(envelope(duration_seconds=0.5, group=("lab", "a synthetic secret")))
    moderation.decide(service.store, "approve", [held.id], None)
    assert service.send(envelope("b", group=("lab", "some other secret"))).notice
    assert [row.last_report for row in fleet.of(service.medians, "lab")[0]] == [held.id]


def test_another_card_in_the_same_machine_is_no_slowdown(service):
    cards = (("NVIDIA GeForce RTX 4090", 5000), ("NVIDIA GeForce RTX 3060", 1000))
    for day, (card, speed) in enumerate(cards):
        results, group = [result([speed, speed + 1, speed + 2])], ("lab", "a synthetic secret")
        service.send(envelope("a", results, workstation(card), day=day, group=group))
    assert "slower" not in [row.trouble for row in fleet.of(service.medians, "lab").attention]


def test_a_mistaken_unban_or_withdrawal_changes_nothing(service):
    stored, generation = service.send(envelope()), service.store.generation
    stranger = payload("b")["public_key"]
    with pytest.raises(Refusal, match="Only the key"):
        moderation.withdraw(service.store, Withdrawal(public_key=stranger, report_id=stored.id))
    assert service.store.generation == generation
    with pytest.raises(Refusal, match="no ban"):
        moderation.decide(service.store, "unban", [stored.id], None)


def test_a_waiting_labs_backlog_is_stored(service):
    for day in range(3):
        service.send(
            *(envelope(n, day=day) for n in range(200)), contributor=Contributor("one address")
        )
    assert len(moderation.held(service.store)) == 3 * 195


def test_a_lab_of_200_is_stored_and_waits_unless_it_has_a_token(home):
    with App(home, peer="198.51.100.1", upload_tokens=("lab-token",)) as app:
        answers = app.upload_all(envelope(number) for number in range(200))
        assert sum("operator's approval" in (answer["held"] or "") for answer in answers) == 195
        # Neither a second try nor a forged address gets round the allowance.
        waiting = next(number for number, answer in enumerate(answers) if answer["held"])
        again = app.upload(envelope(waiting, day=1), **{"X-Forwarded-For": "192.0.2.1"})
        assert (again.status_code, bool(again.json()["held"])) == (201, True)
        assert app.upload(envelope("t"), **{"X-Macbench-Token": "lab-token"}).json()["held"] is None
        assert app.get("leaderboard")[0]["machines"] == 6
        app.operate("approve", "--waiting")
        assert app.get("leaderboard")[0]["machines"] == 201


@pytest.mark.server
def test_a_local_proxys_addresses_count_by_default_and_none_is_stored_or_logged(tmp_path):
    with Server(tmp_path / "served") as server:
        for number in range(7):
            answer = server.upload(envelope(number), **{"X-Forwarded-For": f"192.0.2.{number}"})
            assert answer.json()["held"] is None
        assert not server.get("leaderboard")[0]["provisional"]
        stream = server.url.replace("http", "ws") + "/_stcore/stream"
        with connect(stream, additional_headers={"X-Forwarded-For": "192.0.2.9"}, proxy=None):
            pass
        with pytest.raises(InvalidStatus):
            connect(stream, origin="http://elsewhere.invalid", proxy=None)
    events = [json.loads(line)["event"] for line in server.log.read_text().splitlines()]
    assert events.count("upload") == 7
    assert "unknown_proxy" not in events
    files = [path.read_bytes() for path in server.home.rglob("*") if path.is_file()]
    assert not any(b"192.0.2." in content for content in files)


def test_an_unknown_proxy_is_logged_once_and_its_merged_voters_can_be_separated(home, tmp_path):
    with App(home, peer="10.0.0.2") as app, capture_logs() as logged:
        for number in range(4):
            app.upload(envelope(number), **{"X-Forwarded-For": f"192.0.2.{number}"})
        assert [entry["event"] for entry in logged].count("unknown_proxy") == 1
        assert app.get("leaderboard")[0]["provisional"]
        backups.write(app.service.store, tmp_path / "merged")
        assert app.operate("votes").stdout.startswith("4 keys share the vote of ")

        assert "Done: separate 4." in app.operate("separate", payload(2)["public_key"]).stdout
        assert "No keys share" in app.operate("separate", "--all").stdout
        for command in (["rebuild"], ["restore", tmp_path / "merged", "--force"]):
            app.operate(*command)
            assert app.service.medians.of("cifar10-cnn")[0].contributors == 4


def test_a_private_server_and_its_operator_need_their_secrets(home):
    with App(home, private=True, upload_tokens=("right",)) as app:
        tokens = ({}, {"X-Macbench-Token": "wrong"}, {"Authorization": "Bearer right"})
        assert [app.upload(envelope(), **t).status_code for t in tokens] == [401, 401, 201]
        for headers in tokens:
            assert app.http.post("/api/v1/operator/rebuild", headers=headers).status_code == 401
        assert 'macbench_uploads_total{result="stored"} 1.0' in app.http.get("/metrics").text


def test_rates_give_429_with_a_time_to_wait():
    admission = Admission((), private=False, rate_limit=True)
    tries = (
        (200, lambda n: admission.must_wait(Contributor("a"), "key", False, True)),
        (500, lambda n: admission.must_wait(Contributor("a"), f"key {n}", True, False)),
        (2000, lambda n: admission.admit(f"2001:db8::{n:x}", None)),
    )
    for allowed, attempt in tries:
        for number in range(allowed):
            attempt(number)
        with pytest.raises(Refusal) as refusal:
            attempt(allowed)
        assert (refusal.value.status, refusal.value.retry_after > 0) == (429, True)


def test_a_full_queue_refuses_and_what_it_took_is_stored(service, monkeypatch):
    monkeypatch.setattr(writer, "MAX_WAITING", 3)
    arrivals = [prepare(envelope(number), Contributor(unlimited=True)) for number in range(4)]
    with service.store.writing():
        for arrival in arrivals[:3]:
            service.writer.submit(arrival)
        with pytest.raises(Unavailable, match="busy"):
            service.writer.submit(arrivals[3])
        closing = threading.Thread(target=service.writer.close)
        closing.start()
    closing.join()
    assert board(service)[0].machines == 3


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.randoms(use_true_random=True))
def test_any_signed_payload_is_refused_cleanly_or_can_be_stored_and_shown(service, chance):
    body = signed(mutated(payload(results=[result(), result(device="cpu")]), chance))
    try:
        stored = service.send(body)
    except InvalidEnvelope:
        return
    assert stored.id == open_report(body).id
    assert len(placings(service.medians, open_report(body).report)) > 0
