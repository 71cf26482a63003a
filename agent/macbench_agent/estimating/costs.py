"""From a probe's few shapes, and perhaps only slices, to the whole model's cost at any shape."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median

from macbench_shared.contract.events import Probed, Surveyed

# The arithmetic of a batch of this size and length, in any unit.
Work = Callable[[int, int], float]


@dataclass(frozen=True)
class _Model:
    """What was seen of one slice, or of the whole."""

    blocks: int
    parameters: int
    # By batch size and length, the smallest first.
    seconds: dict[tuple[int, int], list[float]]
    peaks: dict[tuple[int, int], int]


class Costs:
    def __init__(
        self, survey: Surveyed, probes: Sequence[Probed], work: Work, weight_size: float
    ) -> None:
        """`weight_size` is the bytes of a parameter that no slice has."""
        self.survey, self._work = survey, work
        models: dict[tuple[bool, int], _Model] = {}
        for probe in probes:
            blank = _Model(probe.blocks, probe.parameters, defaultdict(list), {})
            model = models.setdefault((not probe.has_vocabulary, probe.blocks), blank)
            shape = probe.batch_size, probe.sequence_length
            model.seconds[shape] += probe.batch_seconds
            model.peaks[shape] = probe.peak_bytes
        # The one with the real vocabulary, and then any two without it.
        self._models = [models[key] for key in sorted(models)]
        unseen = survey.parameters - self._whole(lambda model: model.parameters)
        self.unseen_bytes = unseen * weight_size

    @property
    def is_sliced(self) -> bool:
        return len(self._models) > 1

    @property
    def noise(self) -> float:
        """How far the typical step was from the median of its shape, as a share of that."""
        shapes = [times for model in self._models for times in model.seconds.values()]
        return median(abs(each / median(times) - 1) for times in shapes for each in times)

    @property
    def most_tokens(self) -> int:
        """The largest batch that every slice took. A cost beyond it is extrapolated."""
        return min(max(size * length for size, length in model.peaks) for model in self._models)

    def seconds(self, size: int, length: int) -> float:
        def of(model: _Model) -> float:
            points = [(self._work(*shape), median(times)) for shape, times in model.seconds.items()]
            return _along(points, self._work(size, length), least_share=0.5)

        # Noise must not make the further blocks free: each costs about its share of a slice.
        least = of(self._models[-1]) / self._models[-1].blocks / 2
        return self._whole(of, least_a_block=least)

    def peak_bytes(self, size: int, length: int) -> int:
        def of(model: _Model) -> float:
            points = [(shape[0] * shape[1], peak) for shape, peak in model.peaks.items()]
            return _along(points, size * length)

        return round(self._whole(of) + self.unseen_bytes) + self.survey.framework_bytes

    def _whole(self, of: Callable[[_Model], float], least_a_block: float = 0) -> float:
        """The slice with the real vocabulary, plus the other two's difference for each block."""
        if not self.is_sliced:
            return of(self._models[0])
        first, few, more = self._models
        a_block = max((of(more) - of(few)) / (more.blocks - few.blocks), least_a_block)
        return of(first) + (self.survey.blocks - first.blocks) * a_block


def _along(points: Sequence[tuple[float, float]], x: float, least_share: float = 0) -> float:
    """Along straight lines between the points, and beyond them along the last.

    Beyond them, the slope is at least `least_share` of the slope from the origin.
    """
    points = sorted(dict(points).items())
    if len(points) == 1 or x <= points[0][0]:
        return points[0][1] * max(x / points[0][0], 1)
    index = min(bisect_left(points, (x, 0)), len(points) - 1)
    (x1, y1) = points[index]
    if x <= x1:
        x0, y0 = points[index - 1]
        return y0 + (y1 - y0) * (x - x0) / (x1 - x0)
    # A near neighbour would give a slope that is mostly noise.
    x0, y0 = next((point for point in reversed(points) if point[0] <= x1 / 2), points[0])
    return y1 + (x - x1) * max((y1 - y0) / (x1 - x0), least_share * y1 / x1)
