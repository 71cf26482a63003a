"""Today's agent against a server that nobody has upgraded."""

import pytest

from macbench_agent.reports import archive
from macbench_agent.reports.client import Client
from macbench_shared.contract.envelope import open_report, public_key_of, read_report, sign_report
from tests import synthetic
from tests.programs import agent, printed
from tests.released.conftest import frozen_report

pytestmark = pytest.mark.server


def test_it_accepts_a_report_that_uses_no_new_field(old_server, tmp_path):
    unfit = ("--workload", "vgg16", "--device", "cpu", "--batch-size", 2**20)
    agent("submit", *unfit, "--server", old_server.url, "--output", tmp_path / "r.json", code=3)
    signed = read_report(tmp_path / "r.json")
    assert old_server.http.get(f"/api/v1/reports/{signed.id}").content == signed.envelope
    assert archive.waiting() == []


def test_it_accepts_timings_that_todays_code_signed(old_server):
    report = frozen_report("real-cpu").report
    signer = synthetic.key("today")
    signed = sign_report(report.model_copy(update={"public_key": public_key_of(signer)}), signer)
    assert Client(old_server.url).upload(signed).new


def test_a_report_that_it_cannot_read_stays_in_the_outbox_with_the_reason(old_server):
    archive.queue(open_report(synthetic.envelope(schema_version=2)), old_server.url)
    ended = agent("upload", "--json", code=4)
    assert printed(ended)[0]["status"] == "waiting"
    assert "schema version is newer" in ended.stderr
    assert len(archive.waiting()) == 1
