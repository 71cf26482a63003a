"""Would my fine-tune fit, and how long would it take? The board's part is its measurements."""

from typing import cast

from macbench_aggregator.ranking.medians import Figures, Medians
from macbench_aggregator.views import wording
from macbench_shared.analysis.estimate import Measurement
from macbench_shared.catalogue.case import Device, Training
from macbench_shared.catalogue.language import LanguagePrecision
from macbench_shared.catalogue.workloads import LANGUAGE

# `would_not_fit` is left out: it is the formula's word, and not a measurement.
_RAN_OUT_OF_MEMORY = ("out_of_memory", "swapping")


def measurements(medians: Medians) -> list[Measurement]:
    found = (
        _measurement(figures)
        for workload in LANGUAGE
        for figures in medians.of(workload)
        if figures.series.profile == "standard"
    )
    telling = [each for each in found if each.tokens_per_second or each.failed_with_gb]
    return sorted(telling, key=lambda each: (each.hardware, each.backend, each.name))


def _measurement(figures: Figures) -> Measurement:
    series = figures.series
    # A result of an older version has no recipe of its own, and took the workload's.
    finetune = LANGUAGE[series.workload].finetune(series.parameters)
    recipe, (ran, failed) = finetune.recipe, _memory_sizes(figures)
    return Measurement(
        workload=series.workload,
        hardware=series.hardware,
        device=cast(Device, series.device),
        backend=series.backend,
        other_release=None if series.is_suite_release else series.framework,
        established=figures.established,
        training=cast(Training, recipe.training),
        lora_rank=recipe.rank,
        lora_targets=recipe.lora_targets,
        checkpointing=bool(recipe.checkpointing),
        accumulate=recipe.accumulate or 1,
        batch_size=finetune.batch_size,
        sequence_length=finetune.sequence_length,
        precision=cast(LanguagePrecision, finetune.precision),
        tokens_per_second=wording.in_unit(series, figures.median),
        lower_quartile=wording.in_unit(series, figures.lower_quartile),
        upper_quartile=wording.in_unit(series, figures.upper_quartile),
        machines=figures.machines,
        watts=figures.watts or None,
        ran_with_gb=ran,
        failed_with_gb=failed,
    )


def _memory_sizes(figures: Figures) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The sizes with which it ran, and failed. Where contributors disagree, most of them decide."""
    votes = {size: count for size, count in figures.ran.items() if size}
    for failure in figures.failures:
        if failure.status in _RAN_OUT_OF_MEMORY and failure.memory_gb:
            votes[failure.memory_gb] = votes.get(failure.memory_gb, 0) - failure.contributors
    ran = tuple(sorted(size for size, vote in votes.items() if vote > 0))
    return ran, tuple(sorted(set(votes) - set(ran)))
