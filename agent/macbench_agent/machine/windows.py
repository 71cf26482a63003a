"""OLD: until its users have moved to `Platform`."""

from macbench_agent.machine.platforms.windows import Windows

registry = Windows().registry
