"""OLD: until its users have moved to `Platform`."""

from macbench_agent.machine.platforms.shell import output_of, text_of

__all__ = ["output_of", "text_of"]
