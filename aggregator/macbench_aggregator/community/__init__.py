"""A board that is a folder in a git repository, and how submissions get into it."""
