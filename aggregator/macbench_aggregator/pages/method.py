"""How a figure is made, and how to add one."""

import streamlit as st

from macbench_aggregator.exports import sheets
from macbench_aggregator.pages import widgets
from macbench_aggregator.service import Service
from macbench_shared.catalogue.backends import BACKENDS
from macbench_shared.catalogue.workloads import WORKLOADS, Workload

_RELEASES = ", ".join(f"{spec.title} {spec.release}" for spec in BACKENDS.values())
METHOD = f"""
1. **Checked.** At the batch size that is timed, a model's outputs, gradients and update must match
   an independent reference, and its step must run on the device that is named. A machine that
   computes wrongly is shown as *incorrect*, and is never ranked.
2. **Timed in several short trials**, each a fresh process, on generated data that is already on
   the device. Start-up is timed apart. A result is the median of its trials, and its interval is
   over them.
3. **Signed, and recomputed here** from raw timings: the median for each machine, then the median
   of machines. A machine that submits often counts once, and so do keys from one sender.

| Profile | Answers | Settings |
|---|---|---|
| standard | Which hardware is faster at the same arithmetic? | No TF32, XLA or oneDNN |
| stock | What do I get with a plain script? | The framework's defaults, untouched |
| tuned | What is the best that this machine can do? | The fastest correct ones found on it |

**Only like ranks with like**: the same workload, device, profile, batch size, sequence length and
precision, on the suite's releases ({_RELEASES}). The pages show each machine's best back end and
name it; a filter holds them all to one.

**A result counts** when it passed the check, unmodified, on mains power, without Low Power Mode,
Rosetta or heavy swapping. Virtual machines rank under that label.

**What it does not prove.** A signature shows which key sent a report, not that it is true.
Implausible results are held back, and a median resists a few liars, but a provisional figure may
rest on one. These are training steps, not time to accuracy.
"""


def show(service: Service) -> None:
    st.title("Method", anchor=False)
    st.subheader("Add your machine", anchor=False)
    st.markdown("In a checkout of macbench:")
    widgets.submit_command(service)
    st.caption(
        "Add `--quick` for two workloads and no score, or `--suite language` for fine-tuning, "
        "after `make install EXTRAS=torch` or `EXTRAS=mlx`. A report holds no serial number, host "
        "name, user name or path; `macbench-agent fingerprint` shows all it says about the "
        "machine. Every view is also in the [API](/api/docs)."
    )
    st.subheader("How a figure is made", anchor=False)
    st.markdown(METHOD)
    st.subheader("The workloads", anchor=False)
    shown = ("id", "title", "parameters", "batch_size", "in_score")
    st.html(sheets.as_html(sheets.sheet(Workload, list(WORKLOADS.values()), shown)))
