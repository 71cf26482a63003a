"""Runs the function that `--model FILE.py:FUNCTION` names. It needs no framework itself."""

import ast
import contextlib
import importlib
import os
import random
import runpy
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from macbench_shared.catalogue.failures import symptom_in
from macbench_shared.contract.events import Identified
from macbench_shared.contract.job import Job
from macbench_workloads.errors import TrialFailed, UsersMistake

# The class that every model of a framework inherits from, by its package and name. Keras comes
# first, because on PyTorch a Keras model is a torch.nn.Module too.
_MODEL_CLASSES = {"keras": "Model", "torch": "Module", "mlx": "Module"}
# The modules whose `describe_examples` says how the examples make a batch.
_SURVEYORS = {
    "keras": "macbench_workloads.keras.examples",
    "torch": "macbench_workloads.torch.modules",
    "mlx": "macbench_workloads.mlx.modules",
}


class Returned(NamedTuple):
    """What the function returned: the model alone, or a tuple of up to these three."""

    model: Any
    examples: Any = None
    loss: Any = None


def file_of(job: Job) -> str:
    assert job.model
    return job.model if job.model.lower().endswith(".keras") else job.model.rpartition(":")[0]


def call(job: Job) -> Returned:
    file, name = Path(file_of(job)), str(job.model).rpartition(":")[2]
    _seed()
    function = _import(file).get(name)
    if not callable(function):
        raise UsersMistake(f"{file} has no function {name}. Check the name after the colon.")
    made = function()
    return Returned(*made) if isinstance(made, tuple) and 1 <= len(made) <= 3 else Returned(made)


def identify(job: Job) -> Identified:
    """Which framework the model is written in, which only running the file can show."""
    os.environ["KERAS_BACKEND"] = job.backend
    try:
        with explaining_mistakes(job):
            returned = call(job)
    except UsersMistake as mistake:
        if isinstance(mistake.__cause__, ModuleNotFoundError):
            return Identified(None, str(mistake))
        raise
    model = returned.model
    parents = {(each.__module__.partition(".")[0], each.__name__) for each in type(model).__mro__}
    for framework, name in _MODEL_CLASSES.items():
        if (framework, name) in parents:
            found = Identified(framework, source_files=(file_of(job), *_imported_sources()))
            with explaining_mistakes(job):
                surveyor = importlib.import_module(_SURVEYORS[framework])
                described: Identified = surveyor.describe_examples(returned, found)
            return described
    raise UsersMistake(
        f"{job.model} returned {type(model).__name__}. Return a Keras model, a "
        "torch.nn.Module or an MLX module."
    )


@contextlib.contextmanager
def explaining_mistakes(job: Job) -> Iterator[None]:
    """Turn an error into a `UsersMistake` that names its line in the user's file."""
    file = file_of(job)
    try:
        yield
    except (TrialFailed, UsersMistake):
        raise
    except (Exception, SystemExit) as error:
        if symptom_in(f"{type(error).__name__}: {error}"):
            raise
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == file]
        if isinstance(error, SyntaxError) and error.filename == file:
            lines.append(error.lineno)
        where = f"{file}, line {lines[-1]}" if lines else file
        cause = error.msg if isinstance(error, SyntaxError) else error
        raise UsersMistake(f"{where}: {type(error).__name__}: {cause}") from error


def _seed() -> None:
    """Each worker must get the same weights and examples, or none could be checked by another."""
    random.seed(0)
    np.random.seed(0)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)
    if mx := sys.modules.get("mlx.core"):
        mx.random.seed(0)


def _imported_sources() -> list[str]:
    """The imported files that belong neither to Python, to a package nor to macbench."""
    files = (
        vars(module).get("__file__")
        for name, module in list(sys.modules.items())
        if isinstance(module, ModuleType) and not name.startswith(("macbench_", "__m"))
    )
    installed = (sys.prefix, sys.base_prefix)
    return sorted(
        file
        for file in files
        if isinstance(file, str) and Path(file).is_absolute() and not file.startswith(installed)
    )


def _climbs(file: Path) -> int:
    """The most leading dots in any of the file's relative imports."""
    nodes = ast.walk(ast.parse(file.read_bytes(), str(file)))
    return max((node.level for node in nodes if isinstance(node, ast.ImportFrom)), default=0)


def _import(file: Path) -> dict[str, Any]:
    """Import the file as Python would from the project's root, and return its names."""
    names, root = [file.stem], file.parent
    while (root / "__init__.py").exists():
        names, root = [root.name, *names], root.parent
    # A folder needs no __init__.py to be a package, so `python -m models.net` would work too.
    here = Path.cwd()
    if here in root.parents and _climbs(file) >= len(names):
        names, root = [*root.relative_to(here).parts, *names], here
    elif _climbs(file) >= len(names):
        names, root = [root.name, *names], root.parent
    # A script may read flags, and import from its own folder or from the current one.
    sys.argv = [str(file)]
    sys.path[:0] = [str(root), str(Path.cwd())]
    if root == file.parent:
        return runpy.run_path(str(file))
    sys.path.append(str(file.parent))
    return vars(importlib.import_module(".".join(names).removesuffix(".__init__")))
