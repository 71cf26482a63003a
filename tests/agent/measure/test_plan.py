import math

import pytest

from macbench_agent.measure import own_model, plan
from macbench_shared.catalogue.case import Custom
from macbench_shared.contract.machine import Gpu
from macbench_shared.errors import UserError
from tests.agent.measure.scripted import CARD

APPLE = Gpu(name="Apple M4", vendor="apple")


def cases(name, gpu=None, model=None, **asked):
    request = plan.Request(plan.choose([name] if name else [], None, False, model), **asked)
    return list(request.cases(request.suites[0], "torch", 0 if gpu else None, gpu))


@pytest.mark.parametrize(
    ("suite", "quick", "count"),
    [
        (None, False, 9),
        (None, True, 2),
        ("language", False, 5),
        ("language", True, 2),
        ("all", False, 14),
    ],
)
def test_a_suite_is_chosen_by_name(suite, quick, count):
    assert len(plan.choose([], suite, quick, None)) == count


@pytest.mark.parametrize(
    ("gpu", "profile", "measured"),
    [
        (CARD, None, "standard stock"),
        (CARD, "standard", "standard"),
        (APPLE, None, "standard"),
        (None, "both", "standard tuned"),
        (None, "all", "standard stock tuned"),
    ],
)
def test_an_nvidia_card_is_measured_at_stock_too(gpu, profile, measured):
    assert [case.profile for case in cases("vgg16", gpu, profile=profile)] == measured.split()


@pytest.mark.parametrize(
    ("name", "gpu", "asked", "expected"),
    [
        ("qwen3-0.6b-lora", APPLE, {}, (1024, "bfloat16")),
        ("qwen3-0.6b-lora", None, {"sequence_length": 64}, (64, "float32")),
        ("vgg16", None, {"precision": "float32"}, (None, None)),
        ("vgg16", APPLE, {"precision": "bfloat16"}, (None, "mixed_bfloat16")),
    ],
)
def test_a_case_states_its_sequence_length_and_precision(name, gpu, asked, expected):
    assert [(c.sequence_length, c.precision) for c in cases(name, gpu, **asked)] == [expected]


@pytest.mark.parametrize(
    ("name", "asked", "cause"),
    [
        ("vgg16", {"sequence_length": 64}, "is for language models"),
        ("gpt2-124m", {"sequence_length": 2048}, "1024 tokens at most"),
        ("gpt2-124m", {"custom": Custom(classes=5)}, "has no classes"),
    ],
)
def test_a_change_that_a_workload_cannot_take_is_refused(name, asked, cause):
    with pytest.raises(UserError, match=cause):
        cases(name, **asked)


def test_a_sustained_run_that_cannot_end_in_time_is_refused_before_it_starts():
    day = cases("vgg16", sustain_seconds=86400)
    plan.check_size(day, None, math.inf)
    with pytest.raises(UserError, match="longer than --time-limit"):
        plan.check_size(day, None, 3600)


def test_only_a_run_of_the_same_suite_satisfies_if_changed():
    suite = cases(None)
    assert plan.covers(cases("vgg16"), suite)
    for other in (
        cases(None, model="hf:a/b"),
        cases("gpt2-124m"),
        cases("vgg16", custom=Custom(64)),
    ):
        assert (plan.covers(other, suite), plan.covers(other, other)) == (False, True)


@pytest.mark.parametrize(
    ("source", "backend"),
    [
        ("import keras, torch", None),
        ("from torch import nn", "torch"),
        ("import mlx.nn as nn", "mlx"),
    ],
)
def test_a_files_imports_choose_its_back_end(tmp_path, source, backend):
    (tmp_path / "net.py").write_text(source)
    found = own_model.find(f"{tmp_path}/net.py:build")
    assert (found.id, found.native_backend) == ("own-net-build", backend)


def test_a_language_model_is_named_by_id_folder_or_configuration(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    found = [
        own_model.find(str(name))
        for name in ("hf:Qwen/Qwen3-0.6B", tmp_path, tmp_path / "config.json")
    ]
    assert [model.place for model in found] == ["hf:Qwen/Qwen3-0.6B", *[str(tmp_path)] * 2]
    assert (found[0].id, found[0].suite) == ("own-qwen-qwen3-0-6b", "language")


@pytest.mark.parametrize("text", ["hf:", "hf:../x", "net.py", "missing.keras", "missing.py:build"])
def test_a_model_that_is_not_there_is_named(text):
    with pytest.raises(UserError, match=r"no model's id|is not FILE|does not exist"):
        own_model.find(text)
