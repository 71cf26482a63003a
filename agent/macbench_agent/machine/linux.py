"""OLD: until its users have moved to `Platform`."""

from pathlib import Path

ROOT = Path("/")
