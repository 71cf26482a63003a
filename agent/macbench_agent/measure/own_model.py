"""What `--model` names. The agent only looks at it; the worker runs it."""

import re
from dataclasses import dataclass
from pathlib import Path

from macbench_shared.errors import UserError

_KINDS = "FILE.py:FUNCTION (such as net.py:build), FILE.keras, hf:ID or a folder with a config.json"
_IMPORT = re.compile(r"^\s*(?:import|from)\s+(\w+)", re.MULTILINE)


@dataclass(frozen=True)
class OwnModel:
    """It stands in for a workload's spec. Its id, which goes into the report, holds no path."""

    id: str
    # Where the worker finds it.
    place: str
    # The file whose content decides what is trained, if it is on this machine.
    file: Path | None = None
    suite: str = "classic"
    batch_size: int = 32
    sequence_length: int | None = None
    longest_sequence: int | None = None
    # The back end of a module that is written without Keras.
    native_backend: str | None = None
    version: int = 1


def find(text: str) -> OwnModel:
    if text.lower().startswith("hf:"):
        name = text[3:].strip()
        if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name):
            raise UserError(f"{name[:100]!r} is no model's id. Write it like hf:Qwen/Qwen3-0.6B.")
        return _language_model(name, f"hf:{name}", None)
    path = Path(text).expanduser().absolute()
    if path.name == "config.json":
        path = path.parent
    if path.is_dir():
        return _language_model(path.name, str(path), _existing(path / "config.json"))
    if path.suffix.lower() == ".keras":
        return OwnModel(_id(path.stem), str(path), _existing(path))
    name, _, function = text.rpartition(":")
    if not (name and function.isidentifier()):
        raise UserError(f"--model {text[:100]!r} is not {_KINDS}.")
    file = _existing(Path(name).expanduser().absolute())
    imported = set(_IMPORT.findall(file.read_text(encoding="utf-8", errors="replace")))
    native = None if imported & {"keras", "tensorflow"} else imported & {"torch", "mlx"}
    backend = max(native) if native else None
    return OwnModel(
        _id(f"{file.stem}-{function}"), f"{file}:{function}", file, native_backend=backend
    )


def _language_model(name: str, place: str, config: Path | None) -> OwnModel:
    return OwnModel(_id(name), place, config, "language", batch_size=1, sequence_length=512)


def _existing(file: Path) -> Path:
    if not file.is_file():
        raise UserError(f"The model file {file} does not exist. Check the path.")
    return file


def _id(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", f"own-{name}".lower())[:64]
