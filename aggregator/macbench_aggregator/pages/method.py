"""How a number is made, and how to add one."""

import streamlit as st

from macbench_aggregator.pages import widgets
from macbench_aggregator.service import Service
from macbench_shared.catalogue.backends import BACKENDS
from macbench_shared.catalogue.workloads import WORKLOADS

METHOD = f"""
1. Each trial runs in a fresh process, on generated data that is already on the device.
2. It first proves that its outputs and gradients match an independent reference. A device that
   computes wrongly is shown as *incorrect*, and is never ranked.
3. Start-up is timed apart. After warming up, it samples until the median is known to about 2%
   or its time is spent.
4. The report holds raw timings and is signed. This server recomputes every figure: the median for
   each machine, then the median of machines. A machine that submits often counts once.

**Only like ranks with like**: the same workload, device, back end, profile, batch size and release
({", ".join(f"{spec.title} {spec.release}" for spec in BACKENDS.values())}).
The *standard* profile is
true float32 with the stock optimiser and no TF32, XLA or oneDNN. The *tuned* profile is the fastest
correct setting found on each machine.

**A result counts** when it passed the check, unmodified, on mains power, without Low Power Mode,
Rosetta or heavy swapping. Virtual machines rank under that label.

**What it does not prove.** A signature shows which key sent a report, not that it is true.
Implausible reports are held back, and a median resists a few liars, but a provisional figure may
rest on one. These are training steps, not time to accuracy.
"""


def show(service: Service) -> None:
    st.title("Method", anchor=False)
    st.subheader("Submit to this server", anchor=False)
    st.markdown("In a checkout of macbench:")
    st.code(
        f"make install\n.venv/bin/macbench-agent submit {widgets.server_flags(service)}",
        "bash",
        wrap_lines=True,
    )
    st.caption(
        "Add `--quick` for two workloads and no score. A report holds no serial number, host name, "
        "user name or path; `macbench-agent fingerprint` shows all it says about the machine. "
        "Every view is also in the [API](/api/docs)."
    )
    st.subheader("How a number is made", anchor=False)
    st.markdown(METHOD)
    st.subheader("The workloads", anchor=False)
    rows = [
        {"id": w.id, "model": w.title, "batch": w.batch_size, "in the score": w.in_score}
        for w in WORKLOADS.values()
    ]
    st.dataframe(rows, hide_index=True)
