"""What leaves the outbox, for where, and what the user is told."""

import json
import os
import subprocess

import pytest
from typer.testing import CliRunner

from macbench_agent.cli import app
from macbench_agent.reports import outbox
from macbench_shared.contract.envelope import open_report
from tests import synthetic
from tests.programs import BIN

pytestmark = pytest.mark.server


def queue(server, sender="a"):
    entry = outbox.queue(open_report(synthetic.envelope(sender)), server.url)
    os.utime(entry.file, (0, len(outbox.waiting())))
    return entry


def upload(*arguments):
    ended = CliRunner().invoke(app, ["upload", "--json", *arguments], catch_exceptions=False)
    statuses = [fate["status"] for fate in json.loads(ended.stdout)]
    assert ended.exit_code == (0 if set(statuses) == {"delivered"} else 4)
    return statuses, ended.stderr


def test_a_report_goes_only_where_it_was_meant_to_unless_its_file_is_named(stand_in):
    lab, public = stand_in(), stand_in()
    entry = queue(lab)
    statuses, told = upload("--server", public.url)
    assert (statuses, lab.seen, public.seen) == (["waiting"], [], [])
    assert f"upload --server {lab.url}" in told
    assert upload(str(entry.file), "--server", public.url)[0] == ["delivered"]
    assert (lab.seen, outbox.waiting()) == ([], [])


def test_a_plain_upload_reaches_each_server_and_shows_a_token_only_to_its_own(stand_in, home):
    lab, public = stand_in(), stand_in()
    (home / "settings.toml").write_text(f'server = "{lab.url}/"\ntoken = "the secret"')
    queue(lab), queue(public, "b")
    assert upload()[0] == ["delivered"] * 2
    assert [each.seen[0].headers["X-Macbench-Token"] for each in (lab, public)] == [
        "the secret",
        None,
    ]


@pytest.mark.parametrize(
    "note", [b"\xff\xfeh\x00", b"\0" * 22, b"", b"ftp://x", b"x" * 10**5, None]
)
@pytest.mark.parametrize("named", [False, True])
def test_a_damaged_note_keeps_its_report_at_home_and_blocks_no_other(stand_in, note, named):
    server = stand_in()
    damaged, _ = queue(server), queue(server, "b")
    file = damaged.file.with_suffix(".server")
    file.unlink() if note is None else file.write_bytes(note)
    statuses, told = upload(*["--server", server.url] * named)
    assert statuses == ["waiting", "delivered"]
    assert f"upload {damaged.file} --server URL" in told


def test_a_damaged_or_unreadable_report_blocks_no_other(stand_in):
    server = stand_in()
    cut, folder, _ = (queue(server, sender).file for sender in "abc")
    cut.write_bytes(cut.read_bytes()[:100])
    folder.unlink()
    folder.mkdir()
    assert sorted(upload()[0]) == ["damaged", "delivered", "waiting"]
    assert cut.with_suffix(".damaged").exists()


@pytest.mark.parametrize(
    ("answer", "fate"),
    [
        ({"detail": "Bad request", "code": "invalid_report"}, "waiting"),
        ({"detail": "The report's schema version is newer than 1"}, "waiting"),
        ({"detail": "Upgrade", "code": "macbench.server_too_old"}, "waiting"),
        ({"detail": "Not valid", "code": "macbench.invalid_report"}, "refused"),
    ],
)
def test_only_macbenchs_final_refusal_drops_a_report_and_the_next_is_still_sent(
    stand_in, answer, fate
):
    server = stand_in(lambda asked: asked.accept() if server.seen[1:] else asked.reply(400, answer))
    queue(server), queue(server, "b")
    statuses, told = upload()
    assert (statuses, answer["detail"] in told) == ([fate, "delivered"], True)
    assert len(outbox.waiting()) == (fate == "waiting")


@pytest.mark.parametrize("closed", [["stdout"], ["stdout", "stderr"]])
def test_a_closed_output_loses_neither_the_report_nor_the_exit_code(closed, home, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    unfit = ["--workload", "cifar10-tutorial", "--batch-size", str(2**20)]
    options = ["--json"] * len(closed[1:]) + ["--output", tmp_path / "kept.json"]
    command = [BIN / "macbench-agent", "submit", *unfit, *options]
    ended = subprocess.run(command, **dict.fromkeys(closed, writer))
    os.close(writer)
    (filed,) = (home / "inbox").iterdir()
    assert (ended.returncode, filed.read_bytes()) == (3, (tmp_path / "kept.json").read_bytes())
