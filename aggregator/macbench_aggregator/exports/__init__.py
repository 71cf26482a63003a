"""Answers as files: tables, charts and snapshots."""
