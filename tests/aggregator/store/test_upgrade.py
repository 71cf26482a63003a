# ruff: noqa: E501
"""What the first start after release 0.1 does, once, to the data that it finds."""

import contextlib

import pytest

from macbench_aggregator.service import Options
from macbench_aggregator.store import ledger
from macbench_aggregator.store.price_names import current_names
from tests.conftest import Inside
from tests.in_process import App
from tests.synthetic import envelope, result, workstation

# Today's name, and the first release's.
RENAMED = {
    "NVIDIA RTX A6000 (48 GB, desktop)": "NVIDIA RTX A6000 (45 GB, desktop)",
    "NVIDIA L4 (24 GB, desktop)": "NVIDIA L4 (22 GB, desktop)",
    "NVIDIA A10G (24 GB, desktop)": "NVIDIA A10G (22 GB, desktop)",
    "Tesla T4 (16 GB, desktop)": "Tesla T4 (15 GB, desktop)",
    "NVIDIA GeForce GTX 1080 Ti (11 GB, desktop)": "GeForce GTX 1080 Ti (11 GB, desktop)",
    "NVIDIA GeForce RTX 3050 Ti Laptop GPU (4 GB, laptop)": "NVIDIA GeForce RTX 3050Ti Laptop GPU (4 GB, laptop)",
    "NVIDIA A100-SXM4-80GB (MIG 3g.40gb, desktop)": "NVIDIA A100-SXM4-80GB (39 GB slice, desktop)",
    "NVIDIA A100-SXM4-80GB (MIG 4g.40gb, desktop)": "NVIDIA A100-SXM4-80GB (39 GB slice, desktop)",
    "NVIDIA A100-SXM4-80GB (MIG 1g.10gb, desktop)": "NVIDIA A100-SXM4-80GB (10 GB slice, desktop)",
    "NVIDIA Jetson AGX Orin (GPU, desktop)": "Orin (nvgpu) (GPU, desktop)",
    "NVIDIA Jetson Orin NX (GPU, desktop)": "Orin (nvgpu) (GPU, desktop)",
    "Intel Xeon @ 2.80GHz (4-core CPU, virtual)": "Intel Xeon (4-core CPU, virtual)",
    "Intel Xeon @ 2.20GHz (4-core CPU, virtual)": "Intel Xeon (4-core CPU, virtual)",
    "Intel Xeon Processor @ 2.00GHz (2-core CPU, desktop)": "Intel Xeon Processor (2-core CPU, desktop)",
    "Cortex-A76 in Raspberry Pi 5 Model B (4-core CPU, desktop)": "Cortex-A76 (4-core CPU, desktop)",
    "Cortex-A76 + A55 (8-core CPU, desktop)": "Cortex-A55 (8-core CPU, desktop)",
    "Cortex-A72 + A53 (6-core CPU, desktop)": "Cortex-A53 (6-core CPU, desktop)",
    "Cortex-X925 + A725 in GB10 (20-core CPU, desktop)": "Cortex-X925 (20-core CPU, desktop)",
    "Arm part 0x41:0xd8e (8-core CPU, desktop)": "Unknown chip (8-core CPU, desktop)",
    "Neoverse-N1 in Amazon EC2 (64-core CPU, virtual)": "Neoverse-N1 (64-core CPU, desktop)",
    "Neoverse-N1 in Virtual Machine (64-core CPU, virtual)": "Neoverse-N1 (64-core CPU, desktop)",
}


def test_old_price_names_are_renamed_and_reports_on_own_models_hidden(home):
    t4, own = workstation("Tesla T4", 15), result(status="crashed") | {"detail": "token=hunter2"}
    own["case"]["workload"] = "own-patients"
    with contextlib.closing(Inside(Options())) as service:
        service.send(envelope("card", machine=t4))
        private = service.send(envelope("own", [own])).id
        with service.store.writing() as db:
            db.execute(
                "INSERT INTO prices (hardware, price, currency, date, source) "
                "VALUES ('Tesla T4 (15 GB, desktop)', 900, 'USD', '2026-01-01', 'synthetic')"
            )
            ledger.set_fact(db, "upgrade_from_0.1", "pending")
            ledger.set_fact(db, "derivation", "other")
    with App(home) as app:
        (row,) = app.get("value", workload="cifar10-cnn")
        assert (row["hardware"], row["price"]) == ("Tesla T4 (16 GB, desktop)", 900)
        assert app.http.get(f"/api/v1/reports/{private}").status_code == 404
        assert "own-" not in str(app.get("results"))
        assert "own model" in app.operate("log").stdout
        app.operate("unhide", private)
        app.operate("rebuild")
        assert app.http.get(f"/api/v1/reports/{private}").status_code == 200


@pytest.mark.parametrize("saved", sorted(set(RENAMED.values())))
def test_a_name_of_the_first_release_finds_all_the_hardware_that_had_it(saved):
    expected = [name for name, old in RENAMED.items() if old == saved]
    assert current_names(saved, list(RENAMED)) == expected


def test_an_old_name_does_not_find_another_size_or_form():
    today = ["NVIDIA GeForce RTX 3060 (12 GB, desktop)", "NVIDIA RTX A6000 (48 GB, laptop)"]
    assert current_names("NVIDIA GeForce RTX 3060 (8 GB, desktop)", today) == []
    assert current_names("NVIDIA RTX A6000 (45 GB, desktop)", today) == []
