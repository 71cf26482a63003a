"""Takes paths and names out of error text before it goes into a report or a capture."""

import contextlib
import getpass
import platform
import re
from pathlib import Path

# From a root, a home or a drive to the end of the word; a quoted path may hold spaces.
_PATH = re.compile(r"""(?<=['"])(?:/|[A-Za-z]:\\)[^'"]*|(?<![\w/])(?:~?/|[A-Za-z]:\\)[^\s'",)]+""")
_PASSWORD = re.compile(r"(?<=://)[^\s/@]+@")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


def redact(text: str) -> str:
    names = {platform.node(), platform.node().split(".")[0]}
    with contextlib.suppress(OSError, KeyError, RuntimeError):
        names.add(getpass.getuser())
        if (home := Path.home()).name:
            text = text.replace(str(home), "~")
    text = _PASSWORD.sub("<password>@", text)
    text = _UUID.sub("<id>", _PATH.sub("<path>", text))
    for name in sorted(filter(None, names), key=len, reverse=True):
        text = re.sub(rf"\b{re.escape(name)}\b", "<name>", text)
    return text
