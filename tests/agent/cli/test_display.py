"""What the terminal says of a report."""

import os
import subprocess

import pytest
from rich.console import Console

from macbench_agent.cli import display
from macbench_shared.catalogue.workloads import CLASSIC, LANGUAGE
from macbench_shared.contract.envelope import open_report
from tests import synthetic
from tests.programs import BIN


def report_of(*results):
    return open_report(synthetic.envelope(results=list(results))).report


def text_of(parts):
    console = Console(width=250, markup=False)
    with console.capture() as captured:
        console.print(*parts, sep="\n")
    return captured.get()


def test_only_several_trials_give_an_interval():
    one, three = report_of(synthetic.result(1000)), report_of(synthetic.result([990, 1000, 1010]))
    assert "95%" not in text_of(display.describe(one))
    assert "95% interval" in text_of(display.describe(three))
    assert [display.rows(each)[0]["interval_over"] for each in (one, three)] == [
        "samples",
        "trials",
    ]


def test_only_a_score_that_was_tried_for_is_said_to_be_missing():
    assert "score" not in text_of(display.describe(report_of(synthetic.result()))).lower()
    results = synthetic.suite(2000)
    assert "Score on gpu: 2,000 GFLOP/s" in text_of(display.describe(report_of(*results)))
    results[5] = synthetic.result(workload="vgg16", status="out_of_memory")
    assert "No score on gpu" in text_of(display.describe(report_of(*results)))


def test_a_language_result_gives_tokens_beside_samples():
    case = {"backend": "mlx", "sequence_length": 1024, "precision": "bfloat16"}
    (row,) = display.rows(report_of(synthetic.result(2, "qwen3-0.6b-lora", case=case)))
    assert (round(row["tokens_per_second"]), row["epoch_seconds"]) == (2048, None)


def test_a_gain_is_stated_against_the_profile_that_the_search_started_from():
    twins = [synthetic.result(100), synthetic.result(400, case={"profile": "stock"})]
    for search, said in (
        ({"baseline": "stock"}, "1.50 times the stock"),
        ({}, "6.00 times the standard"),
    ):
        tuned = synthetic.result(600, case={"profile": "tuned"})
        tuned["search"] = {"candidates": [{"settings": {}, "status": "ok"}]} | search
        tuned["settings"] = {"xla": True}
        assert said in text_of(display.describe(report_of(*twins, tuned)))


def test_a_whole_run_fits_in_100_columns():
    classic = [
        synthetic.result(
            [98_000, 123_456, 150_000], name, device, case={"backend": "torch", "profile": profile}
        )
        for name in CLASSIC
        for device, profile in (("gpu", "standard"), ("gpu", "stock"), ("cpu", "standard"))
    ]
    recipe = {"backend": "torch", "rank": 16, "lora_targets": "attention", "accumulate": 8}
    language = [
        synthetic.result([9, 10, 11], name, case=recipe) for name in LANGUAGE if "lora" in name
    ]
    tables = [
        part
        for part in display.describe(report_of(*classic, *language))
        if not isinstance(part, str)
    ]
    assert max(map(len, text_of(tables).splitlines())) <= 100


def test_what_spoils_every_case_is_said_once():
    shown = text_of(display.describe(report_of(*synthetic.suite(2000, on_mains=False))))
    assert shown.count("on battery") == 1
    assert "All 9 cases: on battery" in shown


def test_a_gpu_that_was_mostly_idle_is_flagged():
    for load, is_flagged in ((0.3, True), (0.9, False)):
        [row] = display.rows(report_of(synthetic.result(gpu_load=load)))
        assert ("the GPU was mostly idle" in row["flags"]) == is_flagged


@pytest.mark.command
def test_a_report_is_stored_although_nothing_can_be_printed(home, tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    unfit = ("--workload", "vgg16", "--batch-size", str(2**20), "--output", tmp_path / "r.json")
    subprocess.run([BIN / "macbench-agent", "submit", *unfit], stdout=writing, stderr=writing)
    os.close(writing)
    (filed,) = (home / "inbox").iterdir()
    assert filed.read_bytes() == (tmp_path / "r.json").read_bytes()
