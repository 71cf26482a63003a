"""What follows from a report: summaries, flags, verdicts and their wording."""
