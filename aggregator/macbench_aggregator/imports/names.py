"""Finds hardware by the names that people write: `RTX 4090`, `m3max`, `A100 80GB PCIe`."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from macbench_shared.analysis.hardware import current_names, is_known

# Applied in order to a name in lower case, so that its usual spellings become one.
_SPELLINGS = {
    r"nvidia|geforce|tesla|\((r|tm)\)": " ",
    r"macbook ?(air|pro)?": " laptop ",
    r"mac ?(studio|mini|pro)|imac": " desktop ",
    r"dgx spark": "gb10",
    r"(sxm|hbm)\d?e?": r" \1 ",
    r"(?<=\d)[ -]?(gb|core)s?\b": r"\1",
}
_WORD = re.compile(r"\d+(?:gb|core)\b|apple|[rg]tx|ti(?=super)|[a-z]\d+|[^\W\d_]+|\d+")
_SIZE = re.compile(r"\d+gb")
# People leave these out. Any other word of a chip's name, such as Max or Ti, makes it another chip.
_OPTIONAL = re.compile(
    r"apple|intel|amd|[rg]tx|gpu|core|generation|edition|blackwell|pcie|sxm|hbm|\d+gb"
)
MAX_NAMED = 4


@dataclass(frozen=True)
class Match:
    typed: str
    # The forms of one chip that the name fits. Empty when it fits no chip, or several.
    hardware: list[str]
    # The chips that it fits, if they are several.
    rivals: list[str]

    @property
    def forms(self) -> list[str]:
        """A machine's GPU and CPU are two rows, but one purchase."""
        return [name for name in self.hardware if not _is_cpu(name)] or self.hardware

    @property
    def doubt(self) -> str | None:
        """Why the name will not do where exactly one hardware is needed."""
        if several := self.rivals or (self.forms[1:] and self.forms):
            return f"{self.typed!r} could be {_listed(several)}. Say which."
        return None if self.hardware else f"{self.typed!r} matches no hardware that is known here."

    @property
    def notice(self) -> str | None:
        """What to tell its writer where a name may stand for every form of a chip."""
        if self.forms[1:]:
            return f"{self.typed!r} stands for all of {_listed(self.forms)}."
        return self.doubt


class Directory:
    """Hardware names, such as `Apple M1 (8-core GPU, laptop)`, or chips alone."""

    def __init__(self, names: Iterable[str]) -> None:
        self._exact = {name.casefold(): name for name in names}
        self._having: dict[str, set[str]] = defaultdict(set)
        for name in self._exact.values():
            for word in words(name):
                self._having[word].add(name)

    def find(self, typed: str) -> Match:
        if exact := self._exact.get(typed.casefold()):
            return Match(typed, [exact], [])
        if typed.endswith(")") and (renamed := current_names(typed, self._exact.values())):
            return Match(typed, renamed, [])
        written = words(typed)
        # A Mac's name does not hold its memory, so a size is checked afterwards.
        holders = [self._having.get(word, set()) for word in written if not _SIZE.fullmatch(word)]
        chips: dict[frozenset[str], list[str]] = defaultdict(list)
        for name in sorted(set.intersection(*sorted(holders, key=len)) if holders else ()):
            if _fits(written, name):
                chips[words(chip_of(name))].append(name)
        # Anyone can report a chip whose name is closer to what people type than the real one's.
        chips = {chip: forms for chip, forms in chips.items() if any(map(is_known, forms))} or chips
        if written in chips:
            return Match(typed, chips[written], [])
        if len(chips) > 1:
            return Match(typed, [], [chip_of(forms[0]) for forms in chips.values()])
        return Match(typed, next(iter(chips.values()), []), [])


@functools.lru_cache(8192)
def words(name: str) -> frozenset[str]:
    name = name.casefold()
    for spelling, usual in _SPELLINGS.items():
        name = re.sub(spelling, usual, name)
    return frozenset(_WORD.findall(name))


def chip_of(hardware: str) -> str:
    return hardware.rpartition(" (")[0] or hardware


def _fits(written: frozenset[str], name: str) -> bool:
    sizes, asked = ({w for w in each if _SIZE.fullmatch(w)} for each in (words(name), written))
    other_size = sizes and not asked <= sizes
    return not other_size and all(map(_OPTIONAL.fullmatch, words(chip_of(name)) - written))


def _is_cpu(hardware: str) -> bool:
    return "CPU" in hardware.rpartition(" (")[2]


def _listed(names: list[str]) -> str:
    more = f"; and {len(names) - MAX_NAMED:,} more" if names[MAX_NAMED:] else ""
    return "; ".join(names[:MAX_NAMED]) + more
