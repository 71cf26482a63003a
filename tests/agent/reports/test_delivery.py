"""From the agent to a real server, and what happens when the server is not there."""

import csv
import io
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from playwright.sync_api import expect

from macbench_agent.machine import platforms
from macbench_agent.reports import archive, identity
from macbench_agent.reports.client import Client, retry_after_seconds
from macbench_shared.analysis.summary import rounded
from macbench_shared.contract.envelope import open_report, public_key_of, seal
from tests import browsing, synthetic
from tests.programs import Server, agent, hasty, printed


@pytest.mark.worker
def test_a_real_measurement_reaches_the_api_an_export_and_the_page(server, page):
    case = ("--workload", "cifar10-tutorial", "--device", "cpu", "--json")
    fleet = ("--label", "Bench 1", "--group", "lab")
    variables = hasty(MACBENCH_GROUP_SECRET="a long enough secret")
    ended = agent("submit", "--server", server.url, *case, *fleet, **variables)
    (measured,) = printed(ended)
    if "on battery" in measured["flags"] or "Low Power Mode" in measured["flags"]:
        pytest.skip("results on battery are not ranked")
    speed = measured["samples_per_second"]

    (standing,) = server.get("leaderboard")
    assert (standing["samples_per_second"], standing["machines"]) == (pytest.approx(speed), 1)
    (row,) = csv.DictReader(io.StringIO(server.http.get("/api/v1/export.csv").text))
    assert float(row["samples_per_second"]) == pytest.approx(speed)
    assert [machine["machine"] for machine in server.get("fleet/lab")] == ["Bench 1"]

    browsing.visit(page, server.url)
    expect(browsing.charts(page)).to_contain_text(standing["hardware"])
    expect(browsing.charts(page)).to_contain_text(f"{rounded(speed)} · 1 machine")
    expect(browsing.charts(page)).to_contain_text("NVIDIA GTX 1070")

    link = ended.stderr.split("Uploaded: ")[1].split()[0]
    assert "too few machines" in ended.stderr
    browsing.visit(page, link)
    expect(page.get_by_text("Verified just now")).to_be_visible()
    assert open_report(server.http.get(f"/api/v1/reports/{link[-64:]}").content).id == link[-64:]


@pytest.mark.worker
@pytest.mark.server
def test_reports_made_while_the_server_was_down_all_arrive_once(home, tmp_path):
    files = [tmp_path / f"{number}.json" for number in range(2)]
    for number, file in enumerate(files):
        file.write_bytes(synthetic.envelope(number))
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        port = deaf.getsockname()[1]
        target = ("--server", f"http://127.0.0.1:{port}")
        case = ("--workload", "cifar10-tutorial", "--device", "cpu", "--batch-size", 4)
        assert "Cannot reach" in agent("submit", *target, *case, code=4, **hasty()).stderr
        assert "2 waiting" in agent("upload", *files, *target, code=4).stderr
    assert len(list((home / "outbox").glob("*.json"))) == 3
    with Server(tmp_path / "served", port=port) as server:
        assert [fate["status"] for fate in printed(agent("upload", "--json"))] == ["delivered"] * 3
        assert "Already there" in agent("upload", files[0], *target).stderr
        assert len(server.get("results")) == 3
    assert list((home / "outbox").iterdir()) == []


@pytest.mark.server
def test_retries_wait_as_long_as_the_server_asks(monkeypatch):
    signed, answers = open_report(synthetic.envelope()), [(503, "7"), (429, "2"), (201, "")]

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            status, wait = answers.pop(0)
            self.send_response(status)
            self.send_header("Retry-After", wait)
            self.end_headers()
            self.wfile.write(json.dumps({"id": signed.id, "url": "here"}).encode())

    waits = []
    monkeypatch.setattr("time.sleep", waits.append)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        assert Client(f"http://127.0.0.1:{server.server_port}").upload(signed).new
        server.shutdown()
    assert waits == [7, 2]
    assert retry_after_seconds("Wed, 21 Oct 2015 07:28:00 GMT") == 0


def test_a_changed_report_is_refused_by_every_door(server, tmp_path):
    envelope = json.loads(synthetic.envelope())
    envelope["payload"] = json.loads(synthetic.envelope(day=1))["payload"]
    file = tmp_path / "changed.json"
    file.write_text(json.dumps(envelope))
    refusal = server.upload(file.read_bytes())
    lines = [agent(command, file, code=1).stderr for command in ("verify", "show", "upload")]
    lines += [server.operate("import", file, code=1).stderr, refusal.json()["detail"]]
    assert refusal.status_code == 400
    assert all("changed after it was signed" in line for line in lines)


def test_a_withdrawn_report_is_gone_and_cannot_be_replayed(server):
    key = identity.signing_key(platforms.current())
    own = seal(json.dumps(synthetic.payload(public_key=public_key_of(key))).encode(), key)
    own_id, other_id = (
        answer["id"] for answer in server.upload_all([own, synthetic.envelope("b")])
    )
    assert "Only the key" in agent("withdraw", other_id, "--server", server.url, code=1).stderr
    agent("withdraw", own_id, "--server", server.url)
    assert server.get("leaderboard")[0]["machines"] == 1
    assert server.http.get(f"/api/v1/reports/{own_id}").status_code == 410
    server.operate("rebuild")
    assert server.upload(own).status_code == 410


def test_an_empty_server_flag_sends_nothing_whatever_the_settings_say(server, home):
    (home / "settings.toml").write_text(f'server = "{server.url}"')
    archive.queue(open_report(synthetic.envelope()), server.url)
    unfit = ("--workload", "vgg16", "--batch-size", 2**20)
    assert "own leaderboard" in agent("submit", *unfit, "--server", "", code=3).stderr
    assert (server.get("results"), len(archive.waiting())) == ([], 1)


@pytest.mark.command
@pytest.mark.parametrize(
    ("answer", "fate"),
    [
        ({"detail": "Bad request", "code": "invalid_report"}, "waiting"),
        ({"detail": "The report's schema version is newer than 1"}, "waiting"),
        ({"detail": "Upgrade", "code": "macbench.server_too_old"}, "waiting"),
        ({"detail": "Not valid", "code": "macbench.invalid_report"}, "refused"),
    ],
)
def test_only_macbenchs_own_final_refusal_empties_the_outbox(answer, fate):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(400)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        archive.queue(open_report(synthetic.envelope()), f"http://127.0.0.1:{server.server_port}")
        ended = agent("upload", "--json", code=4)
        server.shutdown()
    assert (printed(ended)[0]["status"], answer["detail"] in ended.stderr) == (fate, True)
    assert len(archive.waiting()) == (fate == "waiting")
