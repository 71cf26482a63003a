from dataclasses import replace

import pytest

from macbench_shared.analysis.estimate import Measurement, TooFar, duration, read_tokens
from macbench_shared.catalogue.workloads import WORKLOADS
from macbench_shared.errors import UserError

SMALL, HEADLINE, LARGE = (
    WORKLOADS[name].finetune() for name in ("smollm2-135m-lora", "qwen3-0.6b-lora", "qwen3-4b-lora")
)


def measured(finetune, speed, spread=1.0):
    return Measurement("synthetic", finetune, (speed / spread, speed, speed * spread))


def test_a_measured_shape_takes_the_measured_time_whatever_else_is_near():
    others = [measured(replace(HEADLINE, batch_size=2), 3000), measured(LARGE, 1)]
    time = duration(HEADLINE, 7_200_000, [*others, measured(HEADLINE, 1000)])
    assert time.hours == pytest.approx(2, rel=0.01)
    assert [each.finetune.batch_size for each in time.basis] == [1, 2]


def test_the_range_widens_with_distance_and_with_the_machines_spread():
    def width(wanted, spread):
        time = duration(wanted, 10**6, [measured(HEADLINE, 1000, spread)])
        assert time.low_hours < time.hours < time.high_hours
        return time.high_hours / time.low_hours

    assert width(HEADLINE, 1) == pytest.approx(1.1**2)
    assert width(HEADLINE, 1.2) == pytest.approx((1.1 * 1.2) ** 2)
    assert width(replace(HEADLINE, batch_size=4), 1) == pytest.approx(1.3**2)
    assert width(replace(HEADLINE, lora=False), 1) == pytest.approx(1.4**2)


def test_whole_training_takes_about_half_as_long_again_as_lora():
    time = duration(replace(HEADLINE, lora=False), 3_600_000, [measured(HEADLINE, 1000)])
    assert 1.3 < time.hours < 1.5


@pytest.mark.parametrize(
    ("wanted", "words"),
    [
        (LARGE, "over 4 times its parameters"),
        (SMALL, "under 1/4 of its parameters"),
        (replace(HEADLINE, batch_size=9), "tokens in a step"),
        (replace(HEADLINE, sequence_length=4097), "sequence length"),
    ],
)
def test_it_declines_to_reach_far(wanted, words):
    with pytest.raises(TooFar, match=words):
        duration(wanted, 10**6, [measured(HEADLINE, 1000)])


@pytest.mark.parametrize("text", ["2500000", "2,500,000", "2 500 000", " 2.5M", "2.5e6", "2500 k"])
def test_tokens_are_read_as_people_write_them(text):
    assert read_tokens(text) == 2_500_000


@pytest.mark.parametrize("text", ["", "0", "-5", "2,5M", "nan", "1e99", "many"])
def test_other_counts_are_refused(text):
    with pytest.raises(UserError, match="such as 50M"):
        read_tokens(text)
