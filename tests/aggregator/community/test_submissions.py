"""What the board's workflow does with each kind of issue."""

import json
import re

import pytest

from macbench_aggregator.community import github as github_api
from macbench_aggregator.community import submissions
from macbench_aggregator.community.folder import Folder
from macbench_aggregator.community.repository import FORM, FORM_HEADING, Repository
from macbench_aggregator.views.filters import Filters
from macbench_aggregator.views.leaderboard import standings
from macbench_shared.contract import withdrawal
from macbench_shared.contract.envelope import MAX_ENVELOPE_BYTES, open_report
from tests.aggregator.community.github import ROOT, git, run
from tests.synthetic import envelope, key, result, workstation

pytestmark = pytest.mark.server


def id_of(body):
    return open_report(body).id


def answer_to(issue, reason):
    assert (issue["state"], issue["state_reason"]) == ("closed", reason)
    (answer,) = issue["answers"]
    return answer


def leading_row(github):
    with Folder(github.clone() / "board").service() as service:
        return standings(service.medians.of, Filters(workload="cifar10-cnn"))[0]


def test_submissions_that_arrive_together_are_all_committed_and_answered(github, monkeypatch):
    monkeypatch.setattr(github_api, "ISSUES_A_PAGE", 2)
    bodies = [
        envelope(name, [result(speed)]) for name, speed in [("a", 1000), ("b", 1000), ("c", 500)]
    ]
    issues = [github.submit(f"User-{n}", body) for n, body in enumerate(bodies)]
    bug = github.submit("someone", body="It crashes.")
    pull_request = github.submit("someone", envelope("d"), pull_request={})
    github.accept()
    for number, (file, body) in enumerate(zip(github.committed(), bodies, strict=True)):
        assert re.fullmatch(
            rf"board/reports/user-{number}/\d{{8}}T\d{{6}}Z-{id_of(body)}\.json", file
        )
    answer = answer_to(issues[2], "completed")
    assert "50% of the median of 2 other machines" in answer
    assert (
        "cifar10-cnn: 500 samples/s; Apple M3 Max (40-core GPU, laptop) is number 1 of 1" in answer
    )
    assert f"{github.site}/report/{id_of(bodies[2])}.html" in answer
    assert bug["answers"] == pull_request["answers"] == []
    assert "No submission" in github.accept()
    downloads = [token for _, path, token in github.requests if not path.startswith("/api/")]
    assert downloads == [None] * 6


def test_each_bad_file_gets_its_reason_and_nothing_is_committed(github):
    forged = json.loads(envelope()) | {"payload": json.loads(envelope(day=1))["payload"]}
    expected = {
        "changed after it was signed": json.dumps(forged).encode(),
        "over 6 MB": b" " * (MAX_ENVELOPE_BYTES + 1),
        "synthetic": envelope(synthetic=True),
        "not valid JSON": b"PK\x03\x04",
        "newer than": envelope(schema_version=99),
        "no such report": withdrawal.sign("0" * 64, key("a")),
    }
    issues = {reason: github.submit("ann", body) for reason, body in expected.items()}
    issues["No file is attached"] = github.submit("ann", text=envelope().decode())
    issues["20 files at most"] = github.submit("ann", *[b"{}"] * 21)
    issues["no such public file"] = github.submit(
        "ann", text=f"{github.url}/user-attachments/files/999/a.json"
    )
    github.accept()
    for reason, issue in issues.items():
        assert reason in answer_to(issue, "not_planned")
    assert github.committed() == []


def test_a_repeated_report_stays_with_whoever_sent_it_first(github):
    body = envelope()
    github.submit("ann", body)
    github.accept()
    again = github.submit("bob", body, b"{}")
    github.accept()
    assert re.search(
        r"(?s)File 1: .*was already on the board.*File 2: \*\*Refused",
        answer_to(again, "completed"),
    )
    (file,) = github.committed()
    assert file.startswith("board/reports/ann/")


def test_hostile_text_is_only_data(github, tmp_path):
    marker, port = tmp_path / "marker", github.server.server_port
    # Each of these leads to the mock itself, under a name that is not its own as GitHub.
    elsewhere = f"http://localhost:{port}/user-attachments/files/1/a.json"
    links = [
        elsewhere,
        f"{github.url}/user-attachments/files/1/../../../api/x",
        f"{github.url}/api/y",
    ]
    text = f"$(touch {marker}) `touch {marker}`\n::error::x ../../../{marker} {' '.join(links)}"
    shell = github.submit("ann", text=text, title=f"'; touch {marker} #")
    github.files["/user-attachments/files/77/a.json"] = elsewhere
    redirect = github.submit("ann", text=f"{github.url}/user-attachments/files/77/a.json")
    traversal = github.submit("../../escape", envelope("b"))
    name = "``` @everyone <img src=x> [a](http://x) #1"
    markup = github.submit("ann", envelope(machine=workstation(name)))
    log = github.accept()
    assert not marker.exists()
    assert "No file is attached" in answer_to(shell, "not_planned")
    assert "leads away from GitHub" in answer_to(redirect, "not_planned")
    assert traversal["answers"] == []
    assert not {"/user-attachments/files/1/a.json", "/api/x", "/api/y"} & {
        path for _, path, _ in github.requests
    }
    outside_code = "".join(answer_to(markup, "completed").split("```")[::2])
    assert "everyone" not in outside_code + log + git(github.origin, "log", "main")
    assert len(github.committed()) == 1


def test_an_account_has_one_vote_however_many_keys_it_makes(github):
    github.submit("liar", *(envelope(f"liar {n}", [result(1500)]) for n in range(5)))
    for name in ("ann", "bob"):
        github.submit(name, envelope(name, [result(1000)]))
    github.accept()
    row = leading_row(github)
    assert (row.machines, row.samples_per_second) == (7, pytest.approx(1000))


def test_only_its_own_key_withdraws_a_report_and_it_cannot_come_back(github):
    body = envelope("a")
    github.submit("ann", body)
    by_another = github.submit("bob", withdrawal.sign(id_of(body), key("b")))
    github.accept()
    assert "Only the key" in answer_to(by_another, "not_planned")
    own = github.submit("ann", withdrawal.sign(id_of(body), key("a")))
    replay = github.submit("bob", body)
    github.accept()
    assert "git's history keeps a copy" in answer_to(own, "completed")
    assert "was withdrawn" in answer_to(replay, "not_planned")
    assert github.committed() == [f"board/withdrawals/{id_of(body)}.json"]


def test_an_implausible_report_is_held_and_a_banned_account_refused(github, monkeypatch):
    clone = github.clone()
    (clone / "board/decisions.csv").write_text("action,subject\nban,@Mallory\n")
    github.push(clone)
    monkeypatch.setattr(submissions, "MAX_ACCOUNT_BYTES", len(envelope()) * 3 // 2)
    fast, banned = (
        github.submit("ann", envelope("a", [result(1e7)])),
        github.submit("mallory", envelope("m")),
    )
    too_many = github.submit("ann", envelope("b"))
    github.accept()
    assert "held out of the ranking" in answer_to(fast, "completed")
    assert "has banned" in answer_to(banned, "not_planned")
    assert "through the form" in answer_to(too_many, "not_planned")


def test_nothing_is_lost_when_github_fails_or_the_branch_has_moved(github):
    first, second = github.submit("ann", envelope("a")), github.submit("bob", envelope("b"))
    github.failures = {
        ("GET", "/storage/0"): 503,
        ("POST", "/api/repos/maintainer/macbench/issues/2/comments"): 500,
    }
    checkout, maintainers = github.clone(), github.clone()
    (maintainers / "NEWS").write_text("Pushed while the workflow ran.")
    github.push(maintainers)
    assert "Issue 1 waits for the next run" in run("accept", checkout / "board")
    assert (first["state"], second["state"]) == ("open", "open")
    github.failures = {}
    github.accept()
    assert "is on the board" in answer_to(first, "completed")
    assert "already on the board" in answer_to(second, "completed")
    assert len(github.committed()) == 3


def test_a_lab_adds_reports_by_pull_request_and_may_change_nothing_else(github):
    github.submit("ann", own := envelope("ann"))
    github.accept()
    clone = github.clone()
    board, check = clone / "board", ("--check", "--base", "origin/main", "--contributor", "Lab")

    def propose(files):
        for name, content in files.items():
            (board / name).parent.mkdir(parents=True, exist_ok=True)
            (board / name).write_bytes(content)
        git(clone, "add", "--all")

    propose({f"reports/Lab/node {n}.json": envelope(n) for n in range(3)})
    assert "The board has 4 reports" in run("accept", board, *check)
    git(clone, "commit", "--quiet", "--message", "Our nodes")
    faults = {
        "reports/ann/planted.json": (envelope("x"), "belong in"),
        "reports/lab/again.json": (own, "already has this report"),
        "reports/lab/cut.json": (own[:200], "not valid JSON"),
        "reports/lab/rehearsed.json": (envelope("y", synthetic=True), "synthetic"),
        "reports/lab/20200101T000000Z-early.json": (envelope("z"), "time of arrival"),
        "reports/lab/run.sh": (b"true", "only the .json files"),
        "decisions.csv": (b"action,subject\nban,ann\n", "Only the maintainer"),
    }
    (board / "reports/lab").mkdir(exist_ok=True)
    (board / "reports/lab/link.json").symlink_to(board / "README.md")
    propose({name: content for name, (content, _) in faults.items()})
    lines = run("accept", board, *check, code=1).splitlines()
    for name, (_, reason) in (faults | {"reports/lab/link.json": (None, "is a link")}).items():
        assert reason in next(line for line in lines if name in line)

    git(clone, "push", "--quiet", "origin", "HEAD:main")
    github.accept()
    assert (
        sum(bool(re.match(r"board/reports/lab/\d{8}T", name)) for name in github.committed()) == 3
    )
    assert leading_row(github).machines == 4


@pytest.mark.parametrize(
    ("remote", "site"),
    [
        ("git@github.com:Ann/macbench.git", "https://ann.github.io/macbench"),
        ("https://x:secret@github.com/Ann/Ann.github.io/", "https://ann.github.io"),
        ("https://example.org/ann/macbench", None),
    ],
)
def test_the_boards_address_is_derived_from_the_repository(tmp_path, monkeypatch, remote, site):
    monkeypatch.delenv("GITHUB_REPOSITORY", raising=False)
    git(tmp_path, "init", "--quiet")
    git(tmp_path, "remote", "add", "origin", remote)
    repository = Repository.of(tmp_path)
    assert (repository and repository.pages_url) == site
    assert "secret" not in repr(repository)


def test_the_form_the_workflow_and_the_command_agree():
    form = (ROOT / ".github/ISSUE_TEMPLATE" / FORM).read_text()
    workflow = (ROOT / ".github/workflows/board.yml").read_text()
    assert f"label: {FORM_HEADING.removeprefix('### ')}\n" in form
    assert f"'{FORM_HEADING}'" in workflow
    assert [line for line in workflow.splitlines() if "run:" in line and "${{" in line] == []
    assert "pull_request_target" not in workflow
