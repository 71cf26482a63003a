"""`watch` from the outside: how it ends a script, what it keeps, and what it refuses."""

import base64
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.agent.watching.running import SCRIPTS
from tests.programs import BIN, agent, environment, printed, wait_for
from tests.workloads.keras.running import python_of

pytestmark = pytest.mark.worker
ENDLESS = SCRIPTS / "endless.py"
# Drives the observer's recorder as a framework would, which spares these tests a slow import.
STEPPER = """
import os, sys, time
from macbench_observer.messages import Started
from macbench_observer.recorder import Recorder, Step

def train(steps, seconds=0.01, **facts):
    recorder = Recorder()
    recorder.start(Started("pytorch", "torch", "cpu", "float32", **facts))
    for _ in range(steps):
        recorder.begin_batch()
        time.sleep(seconds)
        recorder.update(Step(8, 8))
"""


def stepper(tmp_path, lines, name="train.py"):
    (tmp_path / name).write_text(STEPPER + lines)
    return sys.executable, tmp_path / name


def test_a_script_is_stopped_as_by_ctrl_c_and_leaves_nothing_half_done(tmp_path, home):
    line = f"{python_of('torch')} {ENDLESS} {tmp_path} --token hunter2; touch {tmp_path}/published"
    ended = agent("watch", "--json", "--", "bash", "-c", line, SAVE=0.03)
    [row] = printed(ended)
    assert (row["status"], row["samples_per_step"]) == ("ok", 8)
    assert "as Ctrl-C would" in ended.stderr
    assert "the script's own output" in ended.stderr
    assert (tmp_path / "checkpoint").read_text() == "first half\nsecond half\n"
    assert (tmp_path / "cleaned up").exists()
    assert not (tmp_path / "published").exists()
    [file] = (home / "reports").iterdir()
    payload = base64.b64decode(json.loads(file.read_text())["payload"]).decode()
    assert [word for word in ("hunter2", "endless", str(tmp_path)) if word in payload] == []
    assert json.loads(payload)["software"]["packages"]["torch"]
    assert not list(home.glob("outbox/*")) + list(home.glob("inbox/*"))


def test_with_whole_the_script_finishes_and_its_exit_code_is_passed_on(tmp_path):
    command = stepper(tmp_path, "train(30, planned_steps=31); print('done'); sys.exit(7)")
    ended = agent("watch", "--whole", "--", *command, code=7)
    assert "done" in ended.stdout
    assert "The whole run, of 31 steps, took" in ended.stdout
    assert "exit code 7" in ended.stdout


def test_history_and_compare_tell_scripts_apart_whatever_their_arguments(tmp_path):
    one = stepper(tmp_path, "train(12, float(sys.argv[1]))")
    other = stepper(tmp_path, "train(12)", "other.py")
    for command in ([*one, 0.02], other, [*one, 0.1]):
        agent("watch", *command)
    first, second, third = (row["workloads"] for row in printed(agent("history", "--json")))
    assert first == third != second
    assert "(other.py)" in agent("history").stdout
    [pair] = printed(agent("compare", "--json", "--fail-if-slower", code=5))
    assert pair["verdict"] == "slower"


def test_repeats_are_trials_and_a_chosen_name_is_the_id(tmp_path):
    options = ("--repeat", 2, "--name", "My SFT", "--json")
    [row] = printed(agent("watch", *options, "--", *stepper(tmp_path, "train(12)")))
    assert (row["workload"], row["trials"]) == ("own-watch-my-sft", 2)
    assert row["interval_over"] == "trials"


def test_a_script_that_fails_in_training_is_a_failed_result_in_macbenchs_words(tmp_path):
    command = stepper(tmp_path, "train(12); sys.exit('the secret row was bad')")
    [row] = printed(agent("watch", "--json", "--", *command, code=3))
    assert (row["status"], row["detail"]) == ("crashed", "The script ended with exit code 1.")


@pytest.mark.parametrize(
    ("lines", "flags", "words"),
    [
        ("print('nothing')", [], "never took a training step"),
        ("sys.exit(4)", [], "exit code 4 before its first training step"),
        ("train(1)", [], "too few to time"),
        ("train(9)", ["-I", "-c", "pass"], "no Python that macbench could observe"),
        ("os.fork(); train(10**6)", [], "several processes"),
    ],
)
def test_what_cannot_be_measured_is_refused_with_its_cause(tmp_path, home, lines, flags, words):
    python, script = stepper(tmp_path, lines)
    ended = agent("watch", "--json", "--", python, *flags, script, code=3)
    assert words in ended.stderr
    assert printed(ended) == []
    assert not list(home.glob("reports/*"))


def test_torchrun_with_two_processes_is_stopped_and_refused(tmp_path):
    launcher = (python_of("torch"), "-m", "torch.distributed.run", "--nproc-per-node", 2)
    local = (
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        "127.0.0.1:0",
        "--local-addr",
        "127.0.0.1",
    )
    command = [BIN / "macbench-agent", "watch", "--", *launcher, *local, ENDLESS, tmp_path]
    ended = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=300)
    assert ended.returncode == 3
    assert "several processes" in ended.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "Name the command"),
        (["no-such-program"], "Cannot run"),
        (["--name", "a/b", "x"], "a/b"),
    ],
)
def test_a_mistake_in_the_command_is_named(arguments, words):
    assert words in agent("watch", *arguments, code=1).stderr


def test_the_scripts_own_sitecustomize_and_path_are_as_they_were(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("mine = True")
    look = "import sitecustomize, sys; print(sitecustomize.mine, sys.path[1]); train(9)"
    ended = agent("watch", *stepper(tmp_path, look), PYTHONPATH=tmp_path / "site")
    assert f"True {tmp_path / 'site'}" in ended.stdout


def test_a_script_with_its_own_handler_gets_one_interruption_and_time_to_save(tmp_path):
    lines = f"""
import signal
def save(*_):
    time.sleep(1)
    open({str(tmp_path / "saved")!r}, "a").write("once")
    sys.exit(0)
signal.signal(signal.SIGINT, save)
train(0)
open({str(tmp_path / "training")!r}, "w")
train(10**6)
"""
    command = [BIN / "macbench-agent", "watch", *stepper(tmp_path, lines)]
    with subprocess.Popen(command, env=environment(), stderr=subprocess.DEVNULL) as watching:
        wait_for((tmp_path / "training").exists)
        watching.send_signal(signal.SIGTERM)
        assert watching.wait(60) == 130
    assert (tmp_path / "saved").read_text() == "once"


def test_a_framework_that_cannot_be_observed_still_imports_and_is_named(tmp_path):
    (tmp_path / "torch.py").write_text("release = 'ancient'")
    ended = agent("watch", *stepper(tmp_path, "import torch; print(torch.release)"), code=3)
    assert ended.stdout == "ancient\n"
    assert "cannot observe this release" in ended.stderr


def test_the_observer_needs_nothing_but_the_standard_library(tmp_path):
    """`-S` leaves out site-packages, as in a Python without macbench."""
    import macbench_observer

    code = "import macbench_observer.recorder, macbench_observer.keras_fit"
    variables = {"PYTHONPATH": str(Path(macbench_observer.__path__[0]).parent)}
    variables[macbench_observer.FOLDER_VARIABLE] = str(tmp_path)
    subprocess.run([sys.executable, "-S", "-c", code], env=os.environ | variables, check=True)
