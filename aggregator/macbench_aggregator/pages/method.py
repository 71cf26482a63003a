"""How a figure is made, and how to add one."""

import streamlit as st

from macbench_aggregator.exports import sheets
from macbench_aggregator.pages import widgets
from macbench_aggregator.service import Service
from macbench_shared.catalogue.backends import BACKENDS
from macbench_shared.catalogue.workloads import WORKLOADS, Workload

_RELEASES = ", ".join(f"{spec.title} {spec.release}" for spec in BACKENDS.values())
METHOD = f"""
1. **The arithmetic is checked.** A model's outputs, gradients and update must match an independent
   reference, and its step must run on the device that is named. A machine that computes wrongly
   is shown as *incorrect*, and is never ranked.
2. **The training is timed** in several short trials. Each is a fresh process, with generated data
   that is already on the device. Start-up is timed apart. A result is the median of its trials.
3. **The report is signed**, and this server works out every figure again from its raw timings. It
   takes the median for each machine, and then the median of machines. A machine that submits
   often counts once, and so do all the machines of one contributor.

| Profile | The question that it answers | Settings |
|---|---|---|
| standard | Which hardware is faster at the same arithmetic? | No TF32 and no XLA |
| stock | What do I get with a plain script? | The framework's defaults, untouched |
| tuned | What is the best that this machine can do? | The fastest correct ones found on it |

**Results are ranked together only if they did the same work**: the same workload, device, profile,
batch size, sequence length and fine-tuning recipe, on the suite's releases ({_RELEASES}).
For a language model, each hardware is shown at its fastest batch, in the 16-bit precision that it
supports, and its row names both. Results on other releases are shown with that label, unranked.
The pages show each machine's fastest back end, unless a filter chooses one.

**A result counts** if it passed the check, with the workload unchanged, on mains power, and without
Low Power Mode, Rosetta or heavy swapping. Virtual machines are ranked under that label.

**What this does not prove.** A signature shows which key sent a report, not that it is true.
Implausible results are held back, and a few false reports cannot move a median of many. But a
provisional figure may rest on one report. These are training steps, not the time to reach an
accuracy.
"""


def show(service: Service) -> None:
    st.title("Method", anchor=False)
    st.subheader("Add your machine", anchor=False)
    st.markdown(
        "Install macbench with `uv tool install git+URL`, using its repository's URL. Then:"
    )
    widgets.submit_command(service)
    st.caption(
        "It offers to install the training framework that it needs. Add `--quick` for a short run, "
        "or `--suite language` for fine-tuning. A report holds no serial number, host name, user "
        "name or path; `macbench-agent fingerprint` shows all that it says about the machine. "
        "Every view is also in the [API](/api/docs)."
    )
    st.subheader("How a figure is made", anchor=False)
    st.markdown(METHOD)
    st.subheader("The workloads", anchor=False)
    shown = ("id", "title", "parameters", "batch_size", "in_score")
    st.html(sheets.as_html(sheets.sheet(Workload, list(WORKLOADS.values()), shown)))
