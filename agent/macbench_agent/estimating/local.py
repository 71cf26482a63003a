"""The estimate for this machine: the recipe as asked, and those that fit if it does not."""

from collections.abc import Callable
from dataclasses import replace

from macbench_agent.estimating import wording
from macbench_agent.estimating.batches import Batches
from macbench_agent.estimating.probes import Forecast, Prober
from macbench_shared.analysis.estimate import Answer, Estimate, recipes
from macbench_shared.analysis.estimate.fit import TIGHT_SHARE
from macbench_shared.analysis.estimate.wording import about_model
from macbench_shared.analysis.hardware import hardware_of
from macbench_shared.catalogue import trainers
from macbench_shared.catalogue.case import Parameters
from macbench_shared.contract.machine import GIB

BatchesOf = Callable[[Parameters], Batches]


def measure(prober: Prober, batches_of: BatchesOf, about_data: list[str], source: str) -> Answer:
    """`source` is the model as a trainer would be given it."""
    asked = _as_asked(prober, batches_of)
    others = [] if asked.fits and not asked.is_tight else _alternatives(prober, asked, batches_of)
    chosen = asked if asked.fits or not others else others[0]
    backend = prober.case.backend
    if not chosen.fits:
        settings = None
    elif backend == "mlx":
        settings = trainers.for_mlx_lm(chosen.parameters, source)
    else:
        settings = trainers.for_trl(chosen.parameters)
    alternatives = [wording.alternative(asked, other) for other in others]
    row = replace(_row(prober, asked), alternatives=alternatives, settings=settings)
    sentences = [about_model(prober.plan, prober.parameter_count), *about_data, ""]
    sentences += filter(None, [wording.about_fit(row), wording.about_time(row)])
    if alternatives:
        sentences.append("It has more room with:" if asked.fits else "It fits with:")
        sentences += [f"  - {each}" for each in alternatives]
    elif not asked.fits:
        sentences.append("No nearby recipe fits. Choose a smaller model, or another machine.")
    sentences.append(wording.about_method(asked, backend))
    if settings:
        sentences += ["", wording.settings_title(asked.parameters, chosen.parameters, backend)]
        sentences += settings.splitlines()
    return Answer(sentences, [row], is_measured=True)


def _as_asked(prober: Prober, batches_of: BatchesOf) -> Forecast:
    """If checkpointing was left to us, it is on only where the job would be tight without it."""
    plain = prober.plan.on(prober.target)
    batches = batches_of(plain)
    if prober.plan.parameters.checkpointing is not None:
        return prober.forecast(plain, batches)
    if (prober.by_formula(plain, batches) or 0) <= prober.room_bytes:
        forecast = prober.forecast(plain, batches)
        if forecast.fits and not forecast.is_tight:
            return forecast
    return prober.forecast(replace(plain, checkpointing=True), batches)


def _alternatives(prober: Prober, asked: Forecast, batches_of: BatchesOf) -> list[Forecast]:
    """The formula, where there is one, spares measuring the recipes that are hopeless."""
    limit = prober.room_bytes * (TIGHT_SHARE if asked.fits else 1)
    found: dict[Parameters, Forecast] = {}

    def fits(parameters: Parameters) -> bool:
        batches = batches_of(parameters)
        is_no_saving = parameters.sequence_length != asked.parameters.sequence_length and (
            batches.longest == asked.batches.longest
        )
        if is_no_saving or (prober.by_formula(parameters, batches) or 0) > limit:
            return False
        if parameters.training == "qlora" and not prober.can_quantise:
            return False
        found[parameters] = forecast = prober.forecast(parameters, batches)
        return forecast.fits and (forecast.needed_bytes or 0) <= limit

    nearest = recipes.nearest(asked.parameters, fits, most=1 if asked.fits else None)
    return [found[parameters] for parameters in nearest]


def _row(prober: Prober, forecast: Forecast) -> Estimate:
    case, machine = prober.case, prober.setup.fingerprint.machine
    hardware = hardware_of(
        machine, None if case.gpu_index is None else machine.gpus[case.gpu_index]
    )
    row = Estimate(
        **Estimate.columns_of(forecast.parameters),
        hardware=hardware.name,
        memory_gb=hardware.memory_gb,
        device=case.device,
        backend=case.backend,
        parameters=prober.parameter_count,
        method=forecast.method,
        needed_gb=forecast.needed_bytes and forecast.needed_bytes / GIB,
        room_gb=prober.room_bytes / GIB,
        fits=forecast.fits,
        tight=forecast.is_tight,
        tokens=forecast.batches.tokens,
        tokens_per_second=forecast.seconds and forecast.batches.tokens / forecast.seconds,
    )
    if not (forecast.fits and forecast.seconds):
        return row
    hours, stretch = forecast.seconds / 3600, 1 + forecast.margin
    return replace(
        row,
        low_hours=hours / stretch,
        estimated_hours=hours,
        high_hours=hours * stretch,
        energy_kwh=forecast.watts and forecast.watts * hours / 1000,
    )
