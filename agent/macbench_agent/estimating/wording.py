"""A measured estimate in sentences."""

from macbench_agent.estimating.batches import Batches, Lengths
from macbench_agent.estimating.probes import Forecast
from macbench_shared.analysis.estimate import Estimate, recipes
from macbench_shared.analysis.estimate.wording import gigabytes, span_of
from macbench_shared.analysis.summary import rounded
from macbench_shared.catalogue.case import Parameters
from macbench_shared.contract.machine import GIB

_TRAINERS = {"torch": "TRL's SFTTrainer", "mlx": "mlx_lm.lora"}


def about_data(
    lengths: Lengths, batches: Batches, epochs: float, limit: int, is_sample: bool
) -> str:
    about = "about " if is_sample else ""
    times = f"{epochs:g} epoch{'' if epochs == 1 else 's'}"
    examples = f"{round(lengths.examples):,} examples"
    text = f"The data: {examples}, {about}{batches.tokens:,} tokens in {times}."
    if (padding := batches.padded_tokens / batches.tokens - 1) >= 0.005:
        text += f" Padding adds {padding:.0%}."
    if cut := round(lengths.longer_than(limit)):
        how_many = f"{about.capitalize()}{cut:,} {'example is' if cut == 1 else 'examples are'}"
        text += f" {how_many} truncated to {limit:,} tokens; raise --sequence-length to keep more."
    return text


def about_fit(row: Estimate) -> str:
    verdict = {"fits": "It fits", "a tight fit": "It is a tight fit on"}.get(row.verdict)
    opening = f"{verdict or 'It does not fit'} {row.hardware}"
    room = f"the {gigabytes(row.room_gb)} that training may use"
    if not row.needed_gb or (not row.fits and row.needed_gb <= (row.room_gb or 0)):
        return f"{opening}: it ran out of {room} ({row.how})."
    return f"{opening}: it needs {gigabytes(row.needed_gb)} of {room} ({row.how})."


def about_time(row: Estimate) -> str | None:
    if not (row.low_hours and row.tokens_per_second):
        return None
    energy = f" and about {rounded(row.energy_kwh, 2)} kWh" if row.energy_kwh else ""
    time = span_of(row.low_hours, row.high_hours)
    speed = f"At about {rounded(row.tokens_per_second, 2)} tokens/s"
    return f"{speed}, {row.tokens:,} tokens take {time}{energy}."


def alternative(asked: Forecast, other: Forecast) -> str:
    """Such as `checkpointing (5.1 GB, 2.0 to 2.6 hours, 30% longer)`."""
    costs = [gigabytes(other.needed_bytes / GIB)] if other.needed_bytes else []
    costs += ["tight"] if other.is_tight else []
    if other.seconds:
        hours, stretch = other.seconds / 3600, 1 + other.margin
        costs.append(span_of(hours / stretch, hours * stretch))
        if asked.seconds and abs(change := other.seconds / asked.seconds - 1) >= 0.05:
            costs.append(f"{abs(change):.0%} {'longer' if change > 0 else 'shorter'}")
    return f"{recipes.changes(asked.parameters, other.parameters)} ({', '.join(costs)})"


def about_method(forecast: Forecast, backend: str) -> str:
    if not forecast.seconds:
        by_formula = ", so its memory comes from a formula" if forecast.needed_bytes else ""
        return f"Measuring it ran out of memory{by_formula}."
    what = "the whole model" if forecast.method == "whole" else "slices of the model"
    how = ", in smaller batches, and extrapolated" if forecast.is_extrapolated else ""
    return (
        f"Measured on {what} with seeded weights{how}, taking the step of {_TRAINERS[backend]}. "
        "Loading, evaluation and saving come on top."
    )


def settings_title(asked: Parameters, chosen: Parameters, backend: str) -> str:
    changes = recipes.changes(asked, chosen)
    return f"The settings for {_TRAINERS[backend]}{f', with {changes}' if changes else ''}:"
