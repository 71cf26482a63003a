"""Will a fine-tune fit, and how long will it take, on machines that are not at hand?

Fit comes from a formula, and hours from a board's measurements. The agent, the server and the
static site all answer with `answer(question.plan(), measurements)`.
"""

from macbench_shared.analysis.estimate.answering import Answer, answer
from macbench_shared.analysis.estimate.measurements import Measurement, read_measurements
from macbench_shared.analysis.estimate.question import Plan, Question
from macbench_shared.analysis.estimate.rows import Estimate

__all__ = ["Answer", "Estimate", "Measurement", "Plan", "Question", "answer", "read_measurements"]
