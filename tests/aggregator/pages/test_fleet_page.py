"""A lab's administrator, in a browser and at a terminal."""

import json
import shlex

import pytest
from playwright.sync_api import expect

from macbench_shared.contract.envelope import open_report
from tests import browsing, lab
from tests.programs import Server, agent

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("pages")]
MACHINES = lab.troubled()
TROUBLED = {name for name, (trouble, _) in MACHINES.items() if trouble}
HOSTILE = "<img src=x> **a** [b](http://c)"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """The troubled lab, and a healthy one of 40 machines."""
    with Server(tmp_path_factory.mktemp("fleet"), "--no-rate-limit") as server:
        server.upload_all(envelope for _, own in MACHINES.values() for envelope in own[:1])
        server.upload_all(envelope for _, own in MACHINES.values() for envelope in own[1:-1])
        server.upload_all(own[-1] for _, own in MACHINES.values())
        large = {"group": ("large", lab.LAB[1])}
        labels = [HOSTILE, *(f"Studio {number}" for number in range(39))]
        server.upload_all(e for label in labels for e in lab.nights(label, (2, lab.at(), large)))
        yield server


def test_the_page_names_every_troubled_machine_and_no_healthy_one(served, page):
    browsing.visit(page, f"{served.url}/fleet?group=lab")
    expect(page.get_by_text(f"{len(TROUBLED)} of {len(MACHINES)} machines need")).to_be_visible()
    lines = page.locator(".st-key-attention tr:has(td)")
    expect(lines).to_have_count(len(TROUBLED))
    shown = [line.locator("td").all_inner_texts() for line in lines.all()]
    rows = served.get("fleet/lab/attention")
    assert {row["machine"]: row["trouble"] for row in rows} == {n: MACHINES[n][0] for n in TROUBLED}
    assert [cells[:4] for cells in shown] == [
        [row["machine"], row["problem"], row["cause"], row["since"][:16].replace("T", " ")]
        for row in rows
    ]
    expect(browsing.charts(page)).to_contain_text("Upgraded")

    pasted = shlex.split(page.get_by_test_id("stCode").first.inner_text())
    flags = dict(zip(pasted[3::2], pasted[4::2], strict=True))
    assert (flags["--server"], flags["--group"]) == (served.url, "lab")

    page.set_viewport_size({"width": 390, "height": 844})
    assert not browsing.cut_off(page)

    lines.first.get_by_role("link").click()
    page.wait_for_url(f"**/report?id={open_report(MACHINES['Wrong'][1][-1]).id}*")


def test_forty_machines_leave_room_for_the_plot_and_their_labels_stay_text(served, page):
    browsing.visit(page, f"{served.url}/fleet?group=large")
    expect(page.get_by_text("40 machines. Nothing needs attention.")).to_be_visible()
    expect(page.get_by_role("cell", name=HOSTILE).first).to_be_visible()
    plot = browsing.charts(page).locator("g.role-frame path.background").first
    assert plot.evaluate("plot => plot.getBBox().height") > 250


def test_the_command_prints_the_list_and_can_raise_the_alarm(served):
    rows = json.loads(
        served.operate("fleet", "lab", "--json", "--fail-if-attention", code=5).stdout
    )
    carried = {row["machine"]: row for row in served.get("fleet/lab")}
    assert {row["machine"] for row in rows} == TROUBLED
    for row in rows:
        assert all(carried[row["machine"]][key] == row[key] for key in row.keys() - {"case"})
    assert served.operate("fleet", "lab").stdout.startswith("Wrong: Computes wrongly")
    assert "Nothing needs" in served.operate("fleet", "large", "--fail-if-attention").stdout
    assert "no group" in served.operate("fleet", "nobody", code=1).stderr


@pytest.mark.command
def test_the_agent_retires_a_machine_with_the_groups_secret(served):
    served.upload_all(lab.nights("Old Mac", (2, lab.at(), {"group": ("attic", lab.LAB[1])})))

    def retire(name, secret=lab.LAB[1], code=0):
        flags = ("--server", served.url, "--group", "attic")
        return agent("retire", name, *flags, code=code, MACBENCH_GROUP_SECRET=secret)

    assert "Among its machines: Old Mac" in retire("New Mac", code=1).stderr
    assert "not this group's secret" in retire("Old Mac", "another long secret", code=1).stderr
    assert retire("old mac").stdout.startswith("Retired Old Mac.")
    assert served.get("fleet/attic")[0]["retired"]
