"""Signed reports on this machine: the key, the archive, delivery and comparison."""
