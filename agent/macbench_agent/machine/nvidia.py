"""OLD: until its users have moved to `Platform`."""

from macbench_agent.machine.platforms import current
from macbench_agent.machine.platforms.nvidia import Card


def cards() -> list[Card]:
    return current().nvidia.cards
