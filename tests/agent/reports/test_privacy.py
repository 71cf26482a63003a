"""What must not leave the machine, or be read by its other users."""

import os
import stat

import pytest
from typer.testing import CliRunner

from macbench_agent.cli import app
from macbench_agent.reports import archive, outbox
from macbench_shared.contract.envelope import open_report
from tests import synthetic
from tests.programs import agent

pytestmark = pytest.mark.server


def own_models_report():
    result = synthetic.result(case={"workload": "own-acme-unreleased"})
    return open_report(synthetic.envelope(results=[result]))


def run(*arguments, code=0):
    ended = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert ended.exit_code == code, ended.output
    return ended.output


def posts(server):
    return [request for request in server.seen if request.command == "POST"]


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("has_server", [True, False])
def test_a_new_report_of_an_own_model_is_queued_nowhere(stand_in, home, has_server):
    signed, said = own_models_report(), []
    file = archive.keep(signed)
    outbox.publish_later(signed, file, stand_in().url if has_server else None, said.append)
    assert [*home.glob("outbox/*"), *home.glob("inbox/*")] == []
    assert f"macbench-agent upload {file} --server URL" in said[0]


def test_an_own_model_in_an_old_outbox_leaves_only_when_its_file_is_named(stand_in, home):
    server, signed = stand_in(), own_models_report()
    outbox.queue(signed, server.url)
    assert "stays on this machine" in run("upload")
    assert posts(server) == []
    assert outbox.waiting() == []

    run("upload", home / "reports" / f"{signed.id}.json", "--server", server.url)
    assert [request.body for request in posts(server)] == [signed.envelope]


def test_a_named_private_report_that_does_not_arrive_is_not_sent_later(stand_in):
    down = stand_in(lambda request: request.reply(503))
    run("upload", archive.keep(own_models_report()), "--server", down.url, code=4)
    assert outbox.waiting() == []


def test_a_new_home_is_readable_only_by_its_owner(stand_in, tmp_path):
    file, home = tmp_path / "report.json", tmp_path / "new home"
    file.write_bytes(synthetic.envelope())
    url = stand_in(lambda request: request.reply(401)).url.replace("//", "//ann:made-up@")
    before = os.umask(0)
    try:
        ended = agent("upload", file, "--server", url, home=home, code=4)
    finally:
        os.umask(before)
    (note,) = home.glob("outbox/*.server")
    assert "made-up" in note.read_text()
    assert "made-up" not in ended.stderr
    assert [mode(home), mode(note.parent), mode(note)] == [0o700, 0o700, 0o600]


def test_an_existing_home_is_made_private_by_any_command(home):
    files = [home / name for name in ("settings.toml", "outbox/a.server", "logs/old.log")]
    for file in files:
        file.parent.mkdir(exist_ok=True)
        file.parent.chmod(0o755)
        file.touch()
        file.chmod(0o644)
    agent("workloads")
    assert [mode(file) for file in files] == [0o600] * 3
    assert [mode(file.parent) for file in files] == [0o700] * 3


@pytest.mark.parametrize("names_server", [True, False])
def test_a_withdrawn_report_leaves_the_outbox_and_is_never_sent(stand_in, names_server):
    server = stand_in(lambda request: request.reply(404, {"detail": "No such report"}))
    signed = open_report(synthetic.envelope())
    archive.keep(signed)
    outbox.queue(signed, server.url)
    said = run("withdraw", signed.id[:8], *["--server", server.url] * names_server)
    assert "taken out of the outbox" in said
    assert "The outbox is empty" in run("upload")
    assert signed.envelope not in [request.body for request in server.seen]
