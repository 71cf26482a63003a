"""From a plan, through trials, to results."""
