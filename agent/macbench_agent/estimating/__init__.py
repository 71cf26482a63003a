"""Will my fine-tune fit, and how long will it take? `estimate` answers, and prints nothing."""

from macbench_agent.estimating.asking import EstimateRequest, estimate

__all__ = ["EstimateRequest", "estimate"]
