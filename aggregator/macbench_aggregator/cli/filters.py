"""The leaderboard's filters as options of a command. Each of a case's parameters has one."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from macbench_shared.catalogue.backends import BACKENDS
from macbench_shared.catalogue.case import PARAMETERS

_HELP = {
    "workload": "A workload's id, or score.",
    "device": "cpu or gpu.",
    "backend": f"{', '.join(BACKENDS)} or best.",
    "profile": "standard, stock or tuned.",
    "framework": "suite (the default), all, or one release.",
} | {name: f"{field.metadata['title']}: a value, or usual." for name, field in PARAMETERS.items()}


def with_filters(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command an option for each filter, and passes it their values as `filters`.

    The server checks the values. They take no variables, since the agent's have the same names.
    """

    @functools.wraps(command)
    def filtered(**options: Any) -> None:
        filters = {name: options.pop(name) for name in _HELP}
        command(filters={name: text for name, text in filters.items() if text}, **options)

    own = [
        each for each in inspect.signature(command).parameters.values() if each.name != "filters"
    ]
    added = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[str | None, typer.Option(help=text, metavar="VALUE")],
        )
        for name, text in _HELP.items()
    ]
    filtered.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    filtered.__annotations__ = {each.name: each.annotation for each in (*own, *added)}
    return filtered
