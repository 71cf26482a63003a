"""The observer's arithmetic, with a pretend clock and a GPU that works while Python goes on."""

import importlib

import pytest

import macbench_observer
from macbench_observer.messages import Started, Window


class Machine:
    def __init__(self):
        self.now = self.gpu_is_free_at = 0.0

    def launch(self, seconds):
        self.gpu_is_free_at = max(self.gpu_is_free_at, self.now) + seconds
        self.now += 0.001

    def wait(self):
        self.now = max(self.now, self.gpu_is_free_at)


@pytest.fixture
def train(tmp_path, monkeypatch):
    monkeypatch.setenv(macbench_observer.FOLDER_VARIABLE, str(tmp_path))
    module = importlib.import_module("macbench_observer.recorder")

    def train(fetch, gpu, reads_loss=False, evaluation=0, has_loader=True):
        """The totals of a hundred steps' windows."""
        machine, said = Machine(), []
        monkeypatch.setattr(module.session, "send", said.append)
        recorder = module.Recorder(lambda: machine.now)
        recorder.wait_for_device, recorder.has_loader = machine.wait, has_loader
        recorder.start(Started("pytorch", "torch", "gpu", "float32"))
        for number in range(100):
            machine.now += fetch
            if has_loader:
                recorder.fetched(fetch)
            recorder.begin_batch()
            machine.launch(gpu)
            recorder.update(module.Step(8, 8))
            if reads_loss:
                machine.wait()
            if evaluation and number % 10 == 5:
                recorder.pause()
                machine.launch(evaluation)
                machine.wait()
        recorder.finish()
        windows = [each for each in said if isinstance(each, Window)][1:]
        steps = sum(each.steps for each in windows)
        waits = [each.data_wait_seconds for each in windows]
        return (
            sum(each.seconds for each in windows) / steps,
            None if None in waits else sum(waits) / steps,
            sum(each.outside_seconds for each in windows),
        )

    return train


def test_a_fetch_that_the_gpus_work_hides_is_no_wait_and_costs_no_time(train):
    step, wait, _ = train(fetch=0.2, gpu=0.5)
    assert step == pytest.approx(0.5, rel=0.001)
    assert wait == 0


def test_a_fetch_after_the_loss_was_read_is_all_waiting(train):
    step, wait, _ = train(fetch=0.2, gpu=0.5, reads_loss=True)
    assert (step, wait) == pytest.approx((0.7, 0.2), rel=0.001)


def test_a_loader_that_is_slower_than_the_gpu_sets_the_pace(train):
    step, wait, _ = train(fetch=0.5, gpu=0.1)
    assert (step, wait) == pytest.approx((0.5, 0.5), rel=0.01)


def test_work_that_the_gpu_still_had_is_not_taken_for_evaluation(train):
    step, _, outside = train(fetch=0, gpu=0.5, evaluation=2)
    assert (step, outside) == pytest.approx((0.5, 20), rel=0.001)


def test_without_a_loader_waiting_for_a_gpu_is_not_taken_for_waiting_for_data(train):
    step, wait, outside = train(fetch=0, gpu=0.5, reads_loss=True, has_loader=False)
    assert step == pytest.approx(0.5, rel=0.001)
    assert (wait, outside) == (None, 0)


def test_one_stall_leaves_a_brief_script_enough_windows(tmp_path, monkeypatch):
    monkeypatch.setenv(macbench_observer.FOLDER_VARIABLE, str(tmp_path))
    module, machine, said = importlib.import_module("macbench_observer.recorder"), Machine(), []
    monkeypatch.setattr(module.session, "send", said.append)
    recorder = module.Recorder(lambda: machine.now)
    recorder.start(Started("pytorch", "torch", "cpu", "float32"))
    for seconds in (1, 0.001, 0.001, 0.001):
        recorder.begin_batch()
        machine.now += seconds
        recorder.update(module.Step(8, 8))
    recorder.finish()
    assert [each.steps for each in said if isinstance(each, Window)] == [1, 1, 1, 1]
