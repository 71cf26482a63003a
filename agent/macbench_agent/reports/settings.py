"""The owner's settings. A flag or variable wins over `settings.toml`."""

import os
import re
import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationInfo, field_validator
from pydantic_settings import BaseSettings, InitSettingsSource

from macbench_shared import paths
from macbench_shared.contract import groups
from macbench_shared.contract.record import MAX_NAME_LENGTH
from macbench_shared.contract.report import Membership
from macbench_shared.errors import UserError
from macbench_shared.urls import check_url

MAX_BYTES = 64 * 2**10


class Owner(BaseSettings, env_prefix="MACBENCH_", env_ignore_empty=True):
    # Empty when a flag said that there is none: then nothing leaves the machine.
    server: str | None = None
    token: str | None = None
    label: str | None = None
    group: str | None = None
    group_secret: str | None = None

    @classmethod
    def settings_customise_sources(cls, settings_cls: Any, *_: Any, **sources: Any) -> Any:
        file = InitSettingsSource(settings_cls, _read(settings_file()))
        return sources["init_settings"], sources["env_settings"], file

    @field_validator("*")
    @classmethod
    def _check(cls, text: str | None, info: ValidationInfo) -> str | None:
        return text and _checked(str(info.field_name), text)

    def membership(self, public_key: str) -> Membership | None:
        if not self.group:
            return None
        if not self.group_secret:
            raise UserError(
                f"Joining the group {self.group} needs its secret. "
                f"Set MACBENCH_GROUP_SECRET, or group_secret in {settings_file()}."
            )
        return groups.join(self.group, self.group_secret, public_key)


def settings_file() -> Path:
    return Path(os.environ.get("MACBENCH_SETTINGS") or paths.home() / "settings.toml").expanduser()


def load(**flags: Any) -> Owner:
    """The secret has no flag: other users of a machine can read a command line."""
    return Owner(**{key: value for key, value in flags.items() if value is not None})


def _read(file: Path) -> dict[str, str]:
    """The library's own reader refuses Notepad's byte-order mark, and names no file or key."""
    if not (file.exists() or os.environ.get("MACBENCH_SETTINGS")):
        return {}
    if file.stat().st_size > MAX_BYTES:
        raise UserError(f"{file} is over {MAX_BYTES // 1024} KB, so it is no settings file.")
    try:
        table = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise UserError(f"{file} is not UTF-8 text. Save it as UTF-8.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(f'{file}: {error}. Write each line like: label = "Studio 1"') from error
    values, keys = {}, list(Owner.model_fields)
    for typed, value in table.items():
        key = typed.lower().replace("-", "_")
        try:
            if key not in keys:
                close = get_close_matches(key, keys, n=1) or keys
                raise UserError(f"Unknown key. Use {' or '.join(close)}, outside any [section].")
            if key in values:
                raise UserError("It is given twice. Keep one.")
            if not isinstance(value, str):
                raise UserError("The value must be text. Put it in quotes.")
            if value.strip():
                values[key] = _checked(key, value)
        except UserError as error:
            raise UserError(f"{file}, key {typed[:60]!r}: {error}") from error
    return values


def _checked(key: str, text: str) -> str:
    value = " ".join(text.split()) if key == "label" else text.strip()
    if key == "server":
        return check_url(value)
    if key == "group":
        value = value.lower()
        if not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,63}", value):
            raise UserError("A group's name is up to 64 letters, digits and hyphens, like lab-3.")
    if key == "label" and not (value and value.isprintable() and len(value) <= MAX_NAME_LENGTH):
        raise UserError(f"A label is up to {MAX_NAME_LENGTH} characters, none of them invisible.")
    if key == "token" and not (value.isascii() and value.isprintable()):
        raise UserError("A token is plain ASCII. Copy it again from the operator's message.")
    if key == "group_secret" and len(value) < groups.MIN_SECRET_LENGTH:
        raise UserError(f"A group's secret has at least {groups.MIN_SECRET_LENGTH} characters.")
    return value
