"""A citable data set: standings, every result, the signed reports, checksums and one page."""

import functools
import hashlib
import html
import json
from importlib.metadata import version
from pathlib import Path

from macbench_aggregator.exports import charts, formats
from macbench_aggregator.ingest.arrival import unpack
from macbench_aggregator.ingest.upkeep import envelopes
from macbench_aggregator.ranking import medians
from macbench_aggregator.store.backups import new_folder
from macbench_aggregator.store.database import Store, now
from macbench_aggregator.store.tables import to_table
from macbench_aggregator.views import results
from macbench_aggregator.views.filters import MEASURES, Filters
from macbench_aggregator.views.leaderboard import Source, Standing, standings, unit_of
from macbench_shared.analysis.summary import rounded
from macbench_shared.errors import UserError

MANIFEST, CHECKSUMS = "snapshot.json", "SHA256SUMS"
_STYLE = (
    "body{font:15px system-ui;max-width:56rem;margin:2rem auto;padding:0 1rem}"
    "table{border-collapse:collapse;display:block;overflow-x:auto}svg{max-width:100%;height:auto}"
    "td,th{padding:.2rem .6rem;border-bottom:1px solid #ccc;text-align:left}"
)


def write(store: Store, folder: Path) -> int:
    """Returns the number of reports."""
    with new_folder(folder) as draft, store.reading() as db:
        source = functools.cache(functools.partial(medians.compute, db))
        table = to_table(Standing, standings(source, Filters(framework="all")))
        for format in ("csv", "json", "parquet"):
            (draft / f"standings.{format}").write_bytes(formats.render(table, format))
        db.execute(
            f"COPY ({results.QUERY}) TO $3 "
            "(FORMAT parquet, PARTITION_BY (workload), ROW_GROUP_SIZE 32768)",
            [0, 2**62, str(draft / "results")],
        )
        (draft / "reports").mkdir()
        count = 0
        for batch in envelopes(db):
            for report_id, _, state, packed in batch:
                if state == "accepted":
                    (draft / "reports" / f"{report_id}.json").write_bytes(unpack(packed))
                    count += 1
        manifest = {"macbench": version("macbench"), "made_at": f"{now():%FT%TZ}", "reports": count}
        (draft / MANIFEST).write_text(json.dumps(manifest, indent=2), encoding="utf-8")
        (draft / "index.html").write_text(_page(source, manifest), encoding="utf-8")
        files = sorted(path for path in draft.rglob("*") if path.is_file())
        sums = (f"{_sha256(file)}  {file.relative_to(draft).as_posix()}\n" for file in files)
        (draft / CHECKSUMS).write_bytes("".join(sums).encode())
    return count


def verified_reports(folder: Path) -> list[Path]:
    """A snapshot's reports, once each is found to be as its checksums say."""
    lines = (folder / CHECKSUMS).read_text(encoding="utf-8", errors="replace").splitlines()
    listed = {name: digest for digest, _, name in (line.partition("  ") for line in lines)}
    found = {f"reports/{file.name}": _sha256(file) for file in (folder / "reports").glob("*.json")}
    for name in sorted({*found, *(name for name in listed if name.startswith("reports/"))}):
        if listed.get(name) != found.get(name):
            raise UserError(
                f"{folder / name} is missing, added or changed since the snapshot was made. "
                "Nothing was imported. Fetch the snapshot again."
            )
    return [folder / name for name in found]


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _page(source: Source, manifest: dict[str, object]) -> str:
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>macbench snapshot</title>',
        f'<meta name="viewport" content="width=device-width"><style>{_STYLE}</style>',
        f"<h1>macbench snapshot</h1><p>{manifest['reports']} signed reports, as of "
        f"{manifest['made_at']}. Shown here: the standard profile on the suite's TensorFlow; "
        "standings.csv has the rest. Each figure is the median of machines, with its quartiles. "
        "To rebuild them: <code>macbench-server import FOLDER</code>.</p>",
    ]
    found = {name: rows for name in MEASURES if (rows := standings(source, Filters().pinned(name)))}
    pictures = charts.pictures([charts.leaderboard(rows, [], name) for name, rows in found.items()])
    for (name, rows), picture in zip(found.items(), pictures, strict=True):
        head = ("rank", "hardware", unit_of(name), "machines", "note")
        body = [
            (row.rank, row.hardware, row.speed and rounded(row.speed), row.machines, row.note)
            for row in rows
        ]
        lines = (
            "".join(f"<{tag}>{html.escape(str(cell or ''))}</{tag}>" for cell in cells)
            for tag, cells in [("th", head), *(("td", cells) for cells in body)]
        )
        parts += [f"<h2>{name}</h2>", picture.decode(), f"<table><tr>{'<tr>'.join(lines)}</table>"]
    return "\n".join([*parts, "</html>"])
