"""From a report to rows, and from rows to medians."""
