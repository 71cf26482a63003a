"""The Python API, and its example in the docs."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import macbench
from tests import synthetic
from tests.agent.watching.made_up import watched
from tests.programs import environment, hasty

PAGE = Path(__file__).parent.parent / "docs" / "own-training.md"


@pytest.mark.worker
def test_the_example_in_the_docs_runs(tmp_path):
    section = PAGE.read_text(encoding="utf-8").partition("## From Python")[2]
    example = re.search(r"```python\n(.*?)```", section, re.DOTALL)[1]
    options = {"env": environment(**hasty()), "cwd": tmp_path, "text": True}
    ended = subprocess.run([sys.executable, "-c", example], capture_output=True, **options)
    assert (ended.returncode, ended.stderr) == (0, "")
    speed, change, fit = ended.stdout.splitlines()
    assert re.fullmatch(r"cifar10-tutorial: [1-9]\d* samples/s", speed)
    assert re.fullmatch(
        r"cifar10-tutorial: (unchanged|inconclusive|slower|faster), [\d.]+×", change
    )
    assert re.fullmatch(r".*3060.*: (fits|a tight fit), [\d.]+ GB", fit)


def saved(folder, name, *results):
    (folder / name).write_bytes(synthetic.envelope("a", list(results)))
    return folder / name


def test_reports_are_loaded_and_compared_as_records(tmp_path):
    before = macbench.load(saved(tmp_path, "a.json", synthetic.result([1000, 1001, 1002])))
    after = saved(tmp_path, "b.json", synthetic.result([500, 501, 502]))
    assert before.results[0].samples_per_second == pytest.approx(1001, rel=1e-4)
    compared = macbench.compare(before, after)
    [change] = compared.changes
    assert (change.verdict, change.ratio) == ("slower", pytest.approx(0.5, rel=0.01))
    assert change.before == before.results[0]
    assert "slower" in compared.failure
    assert macbench.compare(before, before).failure is None


def test_a_watched_scripts_report_has_its_advice(tmp_path):
    file = saved(tmp_path, "a.json", watched(work={"data_wait_seconds": 0.25}))
    [result] = macbench.load(file).results
    assert (result.data_wait_share, result.advice[0].problem) == (0.5, "slow_data")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: macbench.run("vgg17"), "Did you mean vgg16"),
        (lambda: macbench.run("vgg16", repeat=0), "repeat"),
        (lambda: macbench.run("vgg16", backend="theano"), "backend"),
        (lambda: macbench.run(["vgg16"]), "valid string"),
        (lambda: macbench.estimate("qwen3-4b", tokens="many", memory="8GB"), "tokens"),
        (lambda: macbench.load("nowhere.json"), "nowhere.json"),
    ],
)
def test_a_mistake_raises_and_prints_nothing(call, words, capsys):
    with pytest.raises(macbench.UserError, match=words):
        call()
    assert capsys.readouterr() == ("", "")
