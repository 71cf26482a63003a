"""A migration that SQL cannot express: prices stored under the first release's hardware names."""

import re

from macbench_aggregator.store.database import Cursor, rows_of
from macbench_shared.analysis.hardware import ECC_SHARE, ECC_SIZES, tidy_name
from macbench_shared.catalogue.hardware import ARM_CORE

_NAME = re.compile(r"(?P<chip>.*) \((?P<size>[^(),]*)(?:, (?P<form>\w+))?\)")


def migrate(db: Cursor) -> None:
    """The tables must be derived first, since only they have today's names."""
    hardware = [name for (name,) in rows_of(db, "SELECT DISTINCT hardware FROM series ORDER BY 1")]
    for (saved,) in rows_of(db, "SELECT DISTINCT hardware FROM prices ORDER BY 1"):
        if saved not in hardware and (names := current_names(saved, hardware)):
            copy = "SELECT * REPLACE (? AS hardware) FROM prices WHERE hardware = ?"
            for name in names:
                db.execute(f"INSERT INTO prices {copy}", [name, saved])
            db.execute("DELETE FROM prices WHERE hardware = ?", [saved])


def current_names(saved: str, among: list[str]) -> list[str]:
    """There may be several: the first release gave some different processors one name."""
    old = _NAME.fullmatch(saved)
    return [name for name in among if old and (new := _NAME.fullmatch(name)) and _became(old, new)]


def _became(old: re.Match[str], new: re.Match[str]) -> bool:
    if ARM_CORE.match(new["chip"]):
        # It named only the first kind of core, and took a virtual machine for a desktop.
        cores = new["chip"].partition(" in ")[0].replace("Cortex-", "").split(" + ")
        unnamed = old["chip"] == "Unknown chip" and new["chip"].startswith("Arm part")
        named = old["chip"].replace("Cortex-", "") in cores
        return (named or unnamed) and old["size"] == new["size"]
    same_chip = tidy_name(old["chip"]) == tidy_name(new["chip"].partition(" @ ")[0]) or (
        old["chip"].endswith("(nvgpu)") and old["chip"].split()[0] in new["chip"].split()
    )
    return same_chip and old["form"] == new["form"] and _same_size(old["size"], new["size"])


def _same_size(old: str, new: str) -> bool:
    was = re.fullmatch(r"([0-9]{1,4}) GB( slice)?", old)
    now = re.fullmatch(r"(MIG .*\.)?([0-9]{1,4})(?: GB|gb.*)", new)
    if old == new or not (was and now) or bool(was[2]) != bool(now[1]):
        return old == new
    # It gave the gigabytes that were free, rounded.
    if now[1]:
        return ECC_SHARE * int(now[2]) - 1 < int(was[1]) <= int(now[2])
    return int(now[2]) in ECC_SIZES and abs(int(was[1]) - ECC_SHARE * int(now[2])) <= 0.5
