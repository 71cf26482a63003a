import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import numpy as np
import pytest

from macbench_aggregator.exports.fleet import history
from macbench_aggregator.ingest import moderation
from macbench_aggregator.store import backups
from macbench_aggregator.views import fleet
from macbench_aggregator.views.fleet import reporting, slowdowns
from macbench_shared.contract import groups, retirement
from macbench_shared.contract.envelope import open_report
from tests import lab, market
from tests.in_process import App, operate
from tests.lab import TODAY, UPGRADED, at, nights, report
from tests.synthetic import mac, result


def attention(service):
    return [(line.machine, line.trouble) for line in fleet.of(service.medians, "lab").attention]


def only_line(service):
    (line,) = fleet.of(service.medians, "lab").attention
    return line


def days_ago(moment):
    return (TODAY.replace(tzinfo=None) - moment) / timedelta(1)


def software(**packages):
    ranked = {"tensorflow": "2.19.1", "keras": "3.16.0", "tensorflow-metal": "1.2.0"}
    return {"software": {"python": "3.12.0", "packages": ranked | packages}}


def test_every_trouble_is_listed_worst_first_with_its_start_and_cause(service):
    machines = lab.troubled()
    service.send(*(envelope for _, own in machines.values() for envelope in own))
    found = fleet.of(service.medians, " Lab")
    assert {row.machine: row.trouble for row in found.machines} == {
        name: trouble for name, (trouble, _) in machines.items()
    }
    expected = [
        ("Wrong", 2, "Computes wrongly in cifar10-cnn on gpu", "os_version: none → 27"),
        ("Driverless", 1, "Has lost its GPU", "driver"),
        ("Full", 2, "Runs out of memory in cifar10-cnn", "An allocation failed."),
        ("Upgraded", 12, "30% slower in cifar10-cnn on gpu, batch 64", "os_version: none → 27"),
        ("Two cards", 3, "20% slower in cifar10-cnn on gpu:1, batch 64", "No cause is recorded"),
        ("Gone", 10, "Silent: no report for", "cannot reach this server"),
        ("Doubted", 2, "Its reports are held", "the run lasted"),
        ("Frugal", 2, "do not count: Low Power Mode", "Turn it off"),
        ("Unplugged", 1, "do not count: on battery", "Plug the machine in."),
        ("Clockless", 0, "clock is wrong", "dated 2099-01-01"),
        ("Dusty", 5, "20% slower than its twins", "No cause is recorded"),
    ]
    assert [line.machine for line in found.attention] == [name for name, *_ in expected]
    for line, (name, days, problem, cause) in zip(found.attention, expected, strict=True):
        assert problem in line.problem
        assert cause in line.cause
        assert days_ago(line.since) == pytest.approx(days, abs=0.1), line
        assert line.report == open_report(machines[name][1][-1]).id
    (upgraded,) = (row for row in found.machines if row.machine == "Upgraded")
    assert (upgraded.reports, upgraded.cause) == (17, found.attention[3].cause)
    points = fleet.history(service.store, "lab", "cifar10-cnn on gpu:1, batch 64")
    assert [round(point.samples_per_second) for point in points] == [9000] * 5 + [7200] * 3
    marked = [point.machine for point in fleet.history(service.store, "lab") if point.upgrade]
    assert marked == ["Upgraded"]


def test_a_slowdown_stays_listed_with_its_upgrade_until_the_speed_returns(service):
    service.send(*nights("a", (4, at(), {}), (101, at(850), UPGRADED), ended_days_ago=2))
    (line,) = fleet.of(service.medians, "lab").attention
    assert (days_ago(line.since), "→ 27" in line.cause) == (102, True)
    service.send(report("a", 1, [result(995)], **UPGRADED))
    assert attention(service) == []


def test_one_poor_night_is_not_a_slowdown_but_three_are(service):
    service.send(*nights("a", (8, at(), {}), (1, at(850), {}), ended_days_ago=3))
    assert attention(service) == []
    service.send(*nights("a", (2, at(850, thermal="heavy"), {})))
    (line,) = fleet.of(service.medians, "lab").attention
    assert (line.problem[:10], "thermal pressure" in line.cause) == ("15% slower", True)


@pytest.mark.parametrize(
    ("changed", "case", "listed"),
    [
        ({"tensorflow": "2.20.0"}, None, [("a", "slower")]),
        ({"tensorflow-metal": "1.3.0"}, None, [("a", "slower")]),
        ({}, {"batch_size": 32}, []),
    ],
)
def test_a_slowdown_shows_across_any_upgrade_if_the_work_is_the_same(
    service, changed, case, listed
):
    service.send(*nights("a", (1, at(), software()), (1, at(600, case=case), software(**changed))))
    assert attention(service) == listed
    cases = [point.case for point in fleet.history(service.store, "lab")]
    assert cases.count(cases[0]) == 1 + len(listed)
    for name, release in changed.items():
        assert re.search(f"{name}: [0-9.]+ → {release}", only_line(service).cause)


def test_a_slowdown_has_every_cause_of_all_its_cases(service):
    def hot():
        return [result(600), result(70, "vgg16", thermal="heavy")]

    well = (4, lambda: [result(), result(100, "vgg16")], software(numpy="2.0.0"))
    service.send(*nights("a", well, (1, hot, software(numpy="2.1.0"))))
    assert "numpy: 2.0.0 → 2.1.0" in only_line(service).cause
    assert "thermal pressure" in only_line(service).cause


def test_a_machine_on_another_release_lags_its_twins_since_its_first_night(service):
    service.send(
        *(each for name in "abc" for each in nights(name, (20, at(), software()))),
        *nights("old", (20, at(700), software(keras="3.10.0"))),
    )
    line = only_line(service)
    assert (line.machine, line.trouble, days_ago(line.since)) == ("old", "lagging", 20)
    assert "keras 3.10.0 instead of 3.16.0" in line.cause


def test_a_machine_that_missed_a_good_upgrade_lags_since_its_twins_got_it(service):
    upgraded = (6, at(), {}), (4, at(1500), UPGRADED)
    service.send(*nights("a", *upgraded), *nights("b", *upgraded), *nights("c", (10, at(), {})))
    line = only_line(service)
    assert (line.machine, days_ago(line.since)) == ("c", 4)
    assert "os_version absent instead of 27" in line.cause


@pytest.mark.parametrize(("memory", "listed"), [(64, [("full", "failing")]), (36, [])])
def test_what_never_fitted_is_listed_if_it_fits_a_twin_with_no_more_memory(service, memory, listed):
    never = (3, at(status="out_of_memory"), {"machine": mac(memory=memory)})
    service.send(*nights("twin", (3, at(), {})), *nights("full", never))
    assert attention(service) == listed


def test_machines_that_wait_for_approval_share_one_last_line(tmp_path):
    with App(tmp_path / "limited", peer="192.0.2.1") as app:
        for number in range(12):
            app.upload(report(f"Mac {number}", 1, [result(600 if number == 1 else 1000)]))
        found = fleet.of(app.service.medians, "lab")
        laggard, wait = found.attention
        assert (laggard.machine, wait.machine) == ("Mac 1", "7 new machines")
        assert "approve --waiting" in wait.cause
        assert found.summary == "1 of 12 machines needs attention. 7 are waiting for approval."
        app.operate("approve", "--waiting")
        assert attention(app.service) == [("Mac 1", "lagging")]


def test_a_machine_without_a_pace_or_with_hidden_reports_is_not_silent(service):
    hidden = nights("hidden", (12, at(), {}))
    service.send(report("once", 6, [result()]), report("long ago", 40, [result()]), *hidden)
    moderation.decide(service.store, "hide", [open_report(each).id for each in hidden[3:]], None)
    assert attention(service) == [("long ago", "silent")]


def test_a_language_workloads_history_is_in_tokens(service):
    service.send(report("a", 1, [market.finetuning(2000)], software=market.suites_software()))
    (point,) = fleet.history(service.store, "lab")
    assert (round(point.speed), point.unit) == (2000, "tokens/s")
    assert "tokens/s" in json.dumps(history([point]))


def retire(app, machine, secret=lab.LAB[1]):
    (row,) = (row for row in app.get("fleet/lab") if row["machine"] == machine)
    request = retirement.sign("lab", row["last_report"], groups.key_of("lab", secret))
    return app.http.post("/api/v1/fleet/lab/retirements", content=request)


def test_a_group_retires_a_machine_by_its_secret_and_its_results_stay(app):
    gone = nights("gone", (3, at(), {}), (3, at(500), {}), ended_days_ago=10)
    app.upload_all([*nights("a", (3, at(), {})), *gone])
    board = app.get("leaderboard")
    assert retire(app, "gone", "another long secret").status_code == 403
    assert attention(app.service) == [("gone", "slower"), ("gone", "silent")]
    retired = retire(app, "gone")
    assert retired.json()["machine"] == "gone"
    assert fleet.of(app.service.medians, "lab").summary == "1 machine. Nothing needs attention."
    assert app.get("leaderboard") == board

    app.upload(report("gone", 1, [result(500)]))
    replayed = app.http.post("/api/v1/fleet/lab/retirements", content=retired.request.content)
    assert replayed.status_code == 409
    assert attention(app.service) == [("gone", "slower")]


def test_a_retirement_survives_a_backup_and_a_restore(app, tmp_path):
    app.upload_all([*nights("a", (3, at(), {})), *nights("gone", (3, at(), {}), ended_days_ago=9)])
    retire(app, "gone").raise_for_status()
    backups.write(app.service.store, tmp_path / "backup")
    operate("restore", tmp_path / "backup", home=tmp_path / "restored")
    assert "Nothing needs" in operate("fleet", "lab", home=tmp_path / "restored").stdout


def test_a_case_that_a_new_plugin_breaks_is_listed(service):
    newer = software(**{"tensorflow-metal": "1.3.0"})
    service.send(*nights("a", (1, at(), software()), (1, at(status="out_of_memory"), newer)))
    (line,) = fleet.of(service.medians, "lab").attention
    assert "tensorflow-metal: 1.2.0 → 1.3.0" in line.cause


@pytest.mark.parametrize("date", ["2099-01-01T00:00:00Z", "2001-01-01T00:00:00Z"])
def test_a_wrong_clock_hides_no_slowdown(service, date):
    wrong = {"started_at": date}
    service.send(*nights("once", (4, at(), {}), (1, at(), wrong), (3, at(500), {})))
    service.send(*nights("for good", (4, at(), {}), (2, at(500), wrong)))
    assert sorted(attention(service)) == [
        ("for good", "slower"),
        ("for good", "wrong_clock"),
        ("once", "slower"),
    ]
    assert all(0 <= days_ago(p.measured_at) + 0.1 < 9 for p in fleet.history(service.store, "lab"))


def test_reports_that_arrive_out_of_order_are_read_by_their_dates(service):
    service.send(*reversed(nights("a", (4, at(), {}), (3, at(500), {}))))
    assert attention(service) == [("a", "slower")]


def test_an_approved_copy_is_a_machine_of_its_own(service):
    same = [result()]
    copy = service.send(report("old key", 2, same), report("new key", 1, same))
    assert attention(service) == [("new key", "held")]
    moderation.decide(service.store, "approve", [copy.id], None)
    found = fleet.of(service.medians, "lab")
    assert ([row.reports for row in found.machines], found.attention) == ([1, 1], [])


def test_one_held_result_is_listed_and_sets_no_speed(service):
    service.send(*nights("a", (3, at(), {}), (1, lambda: [result(1e8), result(9, "vgg16")], {})))
    (line,) = fleet.of(service.medians, "lab").attention
    assert (line.problem, "more than" in line.cause) == ("Some of its results are held", True)
    assert max(point.samples_per_second for point in fleet.history(service.store, "lab")) < 1001


def test_a_resumed_runs_repeated_trials_are_one_night(service):
    slow = [result(850)]
    service.send(*nights("a", (8, at(), {}), (3, lambda: slow, {})))
    assert (attention(service), len(fleet.history(service.store, "lab"))) == ([], 9)


def test_choices_and_experiments_are_no_trouble(service):
    custom = {"custom": {"image_size": 16}}
    service.send(
        *nights("sweeps", (1, at(), {}), (1, at(status="out_of_memory"), {"kind": "sweep"})),
        *nights("own model", (1, at(), {}), (1, at(5, case=custom), {})),
        *nights("tried", (1, at(status="crashed", case={"batch_size": 3}), {}), (1, at(), {})),
        *nights("stopped", (1, at(), {}), (1, at(status="interrupted"), {})),
        *(report("weekly", days, [result()]) for days in (20, 13, 6)),
    )
    assert attention(service) == []


def test_a_whole_lab_can_go_silent(service, monkeypatch):
    service.send(*nights("a", (3, at(), {})))
    monkeypatch.setattr(reporting, "now", lambda: TODAY.replace(tzinfo=None) + timedelta(5))
    assert attention(service) == [("a", "silent")]


def test_a_group_with_no_speed_or_no_visible_report_still_answers(service):
    only = service.send(report("a", 1, [result(status="incorrect")]))
    assert attention(service) == [("a", "incorrect")]
    moderation.decide(service.store, "hide", [only.id], None)
    assert fleet.of(service.medians, "lab") == ([], [], [])
    assert fleet.history(service.store, "lab") == []


@pytest.mark.parametrize("noise", [0.01, 0.04])
def test_noise_is_seldom_a_slowdown_and_fifteen_percent_is_within_three_nights(noise):
    speeds = np.random.default_rng(0).normal(0, noise, (1000, 30))

    def listed():
        deviations = np.maximum(slowdowns.noise(speeds), noise)
        return len(list(slowdowns.find(speeds, deviations, np.ones(1000))))

    assert listed() <= 25
    speeds[:, -3:] += np.log(0.85)
    assert listed() >= 970


def test_reading_a_fleet_holds_up_neither_the_writer_nor_other_readers(service, monkeypatch):
    service.send(*nights("a", (2, at(), {})))
    reading, finish, read = threading.Event(), threading.Event(), fleet.timeline.read

    def slowly(db, group):
        reading.set()
        assert finish.wait(60)
        return read(db, group)

    monkeypatch.setattr(fleet.timeline, "read", slowly)
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(fleet.of, service.medians, "lab")
        assert reading.wait(60)
        assert service.send(report("b", 1, [result()])).new
        assert service.medians.of("cifar10-cnn")[0].machines == 2
        finish.set()
        assert answer.result().machines
