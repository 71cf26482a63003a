"""The lines that the tuned profile prints."""

import pytest

from macbench_shared.analysis import narrative
from macbench_shared.contract.envelope import open_report
from tests import synthetic
from tests.workloads.keras.running import inside


def printed_for(defaults, winner, **case):
    tuned = synthetic.result(device="cpu", case={"profile": "tuned"} | case) | {"settings": winner}
    tuned["search"] = {"candidates": [{"settings": defaults, "status": "ok"}], "baseline": "stock"}
    [(_, lines)] = narrative.snippets(open_report(synthetic.envelope(results=[tuned])).report)
    return lines


@pytest.mark.worker
def test_pasting_the_lines_gives_the_settings_that_were_measured():
    winner = {
        "precision": "mixed_float16",
        "onednn": False,
        "xla": True,
        "fused_optimizer": True,
        "fixed_loss_scale": True,
        "steps_per_call": 8,
        "intra_op_threads": 1,
    }
    assert inside("pasted", printed_for({"onednn": True}, winner)) == winner


def test_only_what_the_winner_changes_is_printed():
    module = {"workload": "own-net", "native": True, "backend": "torch"}
    defaults = {"onednn": True, "compiled": False}
    assert printed_for(defaults, defaults, **module) == ""
    fused = printed_for(defaults, defaults | {"fused_optimizer": True}, **module)
    assert fused.splitlines()[1:] == [
        "optimizer = torch.optim.AdamW(model.parameters(), fused=True)"
    ]
    assert "model.compile()" in printed_for(defaults, defaults | {"compiled": True}, **module)
