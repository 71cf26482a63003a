"""Estimate, from synthetic reports to the route, the command and the page."""

import json

import pytest
from playwright.sync_api import expect

from macbench_aggregator.views.estimate import Question, estimates
from macbench_shared.catalogue.language import CONFIGS
from macbench_shared.catalogue.workloads import HEADLINE, WORKLOADS
from tests import synthetic
from tests.programs import printed

PACKAGES = {"torch": "2.14.0", "transformers": "5.27.1", "mlx": "0.32.5", "mlx-lm": "0.32.2"}
# Tokens a second.
MACHINES = {
    "card": (
        synthetic.workstation(),
        {("torch", HEADLINE): 10_000, ("torch", "qwen3-4b-lora"): 2000},
    ),
    "large": (synthetic.mac(), {("mlx", HEADLINE): 2000, ("torch", HEADLINE): 1000}),
    "small": (synthetic.mac("Apple M1", 8, 8), {("mlx", HEADLINE): 250}),
}


def envelopes(machines=MACHINES, **packages):
    for sender, (machine, speeds) in machines.items():
        results = []
        for (backend, name), speed in speeds.items():
            length = WORKLOADS[name].sequence_length
            case = {"backend": backend, "sequence_length": length, "precision": "bfloat16"}
            made = synthetic.result(speed / length, name, case=case)
            results.append(made | {"settings": {"precision": "bfloat16"}})
        software = {"python": "3.12.0", "packages": PACKAGES | packages}
        yield synthetic.envelope(sender, results, machine, software=software)


def asked(service, **fields):
    question = Question(**fields)
    return {row.memory_gb: row for row in estimates(service.medians, question, question.finetune())}


def test_a_measured_fine_tune_takes_its_tokens_over_the_best_back_ends_speed(service):
    service.send(*envelopes())
    rows = asked(service, tokens="36M")
    assert {size: (row.backend, round(row.estimated_hours, 3)) for size, row in rows.items()} == {
        24: ("torch", 1),
        64: ("mlx", 5),
        8: ("mlx", 40),
    }
    assert all(row.fits and not row.checkpointing for row in rows.values())
    assert rows[24].rests_on == "qwen3-0.6b-lora at 1 × 1024 (1 machine)"


def test_a_larger_one_needs_checkpointing_is_declined_or_does_not_fit(service):
    service.send(*envelopes())
    rows = asked(service, model="llama-3.1-8b")
    assert (rows[24].fits, rows[24].checkpointing) == (True, True)
    assert rows[24].rests_on.startswith("qwen3-4b-lora") and 16 < rows[24].needed_gb < 19
    assert (rows[64].fits, rows[64].hours) == (True, "declined") and "Too far" in rows[64].note
    assert (rows[8].fits, rows[8].hours, rows[8].low_hours) == (False, "does not fit", None)
    assert not asked(service, model="llama-3.1-8b", training="full")[64].fits


def test_another_release_serves_by_name_until_the_ranked_one_is_measured(service):
    older = {"older": (synthetic.workstation(), {("torch", HEADLINE): 5000})}
    service.send(*envelopes(older, torch="2.13.0"))
    [row] = asked(service, tokens="36M").values()
    assert row.estimated_hours == pytest.approx(2) and "on torch 2.13" in row.rests_on
    service.send(*envelopes())
    row = asked(service, tokens="36M")[24]
    assert row.estimated_hours == pytest.approx(1) and "2.13" not in row.rests_on


def test_without_a_like_measurement_only_the_memory_is_given(service):
    service.send(*envelopes())
    [row] = asked(service, precision="float16").values()
    assert (row.hardware, row.estimated_hours) == (None, None) and 4 < row.needed_gb < 7


def test_the_route_the_command_and_the_page_agree(server, page, tmp_path):
    server.upload_all(envelopes())
    config = json.dumps(CONFIGS["qwen3-4b"], indent=2)
    (tmp_path / "config.json").write_text(config)
    rows = server.get("estimate", model="qwen3-4b", tokens="72M")
    assert rows[-1]["estimated_hours"] == pytest.approx(10 / 1.5, rel=0.1)
    command = ("estimate", "--model", tmp_path, "--tokens", "72M", "--json")
    assert printed(server.operate(*command)) == rows

    for body, words in ((" " * 70_000, "64,000 bytes"), ("{}", "model_type")):
        refusal = server.http.post("/api/v1/estimate", content=body)
        assert (refusal.status_code, words in refusal.json()["detail"]) == (400, True)

    page.goto(f"{server.url}/estimate?model=my+own&tokens=72M")
    page.get_by_label("Its config.json").fill(config, timeout=60_000)
    page.get_by_role("button", name="Use this model").click()
    for _ in ("as pasted", "as a copied link"):
        card = page.get_by_role("row").filter(has_text="RTX 4090")
        expect(card).to_contain_text(f"{rows[-1]['low_hours']:.1f}–", timeout=60_000)
        expect(page.get_by_role("row").filter(has_text="Apple M1")).to_contain_text("does not fit")
        expect(page.get_by_text("An estimate, not a measurement")).to_be_visible()
        page.reload()
