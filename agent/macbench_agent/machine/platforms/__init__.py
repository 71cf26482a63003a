"""One class for each operating system. Nothing else in the agent asks which one this is."""

import sys

from macbench_agent.machine.platforms.base import Platform
from macbench_agent.machine.platforms.linux import Linux
from macbench_agent.machine.platforms.macos import MacOS
from macbench_agent.machine.platforms.windows import Windows

__all__ = ["Platform", "current"]


def current() -> Platform:
    return {"darwin": MacOS, "win32": Windows}.get(sys.platform, Linux)()
