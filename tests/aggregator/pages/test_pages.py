"""Every page in Chromium. The `page` fixture fails any test in which another host is asked."""

import csv
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.aggregator.test_operations import HOSTILE
from tests.aggregator.views.test_standings import CARD, LAB, MAX
from tests.browsing import charts, select, settle, visit
from tests.programs import Server
from tests.synthetic import crowd, envelope, mac, result, suite, workstation


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("site"), "--no-rate-limit") as server:
        server.upload_all(crowd(150))
        server.upload_all(
            envelope(name, suite(90_000, watts=9.0), workstation(name), label=name, group=LAB)
            for name in HOSTILE
        )
        server.upload(envelope("wrong", [result(status="incorrect")], mac("Apple M9", 9)))
        yield server


def download(page, label):
    with page.expect_download() as started:
        page.get_by_role("button", name=label).first.click()
    return started.value.path()


def test_an_empty_server_compares_published_figures_and_every_page_opens(server, page):
    visit(page, server.url)
    expect(page.get_by_text("No reports yet")).to_be_visible()
    for text in ("Apple M1 Pro", "Apple M3 Max", "NVIDIA TITAN RTX", "published"):
        expect(charts(page)).to_contain_text(text)
    for name, text in (
        ("Generations", "No Mac has reported"),
        ("Compare", "needs two machines"),
        ("Value", "No data"),
        ("Fleet", "Type your group"),
        ("Report", "Open the link"),
        ("Method", f"--server {server.url}"),
    ):
        page.get_by_role("link", name=name).click()
        expect(page.get_by_test_id("stMain")).to_contain_text(text)
        settle(page)


def test_a_first_machine_that_is_no_mac_gets_useful_pages(server, page):
    visit(page, server.upload(envelope("first", suite(9000), workstation())).json()["url"])
    expect(page.get_by_text("All 9 cases: too few machines")).to_be_visible()
    visit(page, f"{server.url}/generations")
    expect(charts(page)).to_contain_text("Apple M3 Max")


def test_a_filter_goes_into_the_url_comes_back_from_it_and_shapes_the_download(site, page):
    visit(page, site.url)
    select(page, "Vendor", "NVIDIA")
    expect(charts(page)).not_to_contain_text("Apple")
    assert "vendor=NVIDIA" in page.url

    visit(page, f"{site.url}/?workload=unet-triangles&tier=base&device=gpu&memory_gb=8")
    expect(charts(page)).to_contain_text("out of memory")
    expect(charts(page)).not_to_contain_text("Max")
    with download(page, "↓ CSV").open() as file:
        names = [row["hardware"] for row in csv.DictReader(file)]
    rows = site.get(
        "leaderboard", workload="unet-triangles", tier="base", device="gpu", memory_gb=8
    )
    assert names == [row["hardware"] for row in rows] != []
    assert names[0] in download(page, "↓ SVG").read_text()
    assert download(page, "↓ PNG").read_bytes()[1:4] == b"PNG"


def test_incorrect_is_shown_as_such(site, page):
    visit(page, f"{site.url}/?workload=cifar10-cnn&generation=M9")
    expect(charts(page)).to_contain_text("incorrect: 1 machine")


def test_generations_shows_gains_and_reference_cards(site, page):
    visit(page, f"{site.url}/generations?{urlencode({'card': CARD})}")
    for text in ("Apple M4 Max", "%", CARD, "GFLOP/s"):
        expect(charts(page)).to_contain_text(text)


def test_compare_is_restored_from_its_link(site, page):
    visit(page, f"{site.url}/compare?{urlencode({'hardware': [MAX, CARD]}, True)}")
    expect(charts(page)).to_have_count(2)
    expect(page.get_by_test_id("stDataFrame").first).to_contain_text("faster")


def test_a_typed_price_finds_the_best_within_a_budget(site, page):
    visit(page, f"{site.url}/value?budget=2000")
    expect(page.get_by_text("No machine with a known price")).to_be_visible()
    page.get_by_role("spinbutton", name="Your price").fill("1500")
    page.get_by_role("button", name="Set price").click()
    expect(page.get_by_text(f"Best within the budget: {HOSTILE[2]}")).to_be_visible()
    assert "1500" in page.url


def test_hostile_names_stay_text_on_every_page(site, page):
    page.on("dialog", lambda dialog: pytest.fail("a script ran"))
    names = [f"{name} (24 GB, desktop)" for name in HOSTILE]
    links = {f"report?id={row['last_report']}": [row["machine"]] for row in site.get("fleet/lab")}
    links |= dict.fromkeys(["", "value", "fleet?group=lab"], HOSTILE)
    links[f"compare?{urlencode({'hardware': names}, True)}"] = HOSTILE
    for link, texts in links.items():
        visit(page, f"{site.url}/{link}")
        for text in texts:
            expect(page.get_by_test_id("stMain")).to_contain_text(text)
        expect(page.get_by_test_id("stMain").locator("img, script")).to_have_count(0)


def test_a_reports_page_has_its_standing_plot_and_signed_download(site, page):
    slow = envelope("slow", [result(9000, thermal="heavy", samples=12)], workstation())
    visit(page, site.upload(slow).json()["url"])
    expect(page.get_by_test_id("stMain")).to_contain_text("thermal pressure")
    expect(charts(page)).to_contain_text("time a step (ms)")
    assert download(page, "Signed report").read_bytes() == slow
    visit(page, f"{site.url}/report?id=nothing")
    expect(page.get_by_text("no report with that id")).to_be_visible()
