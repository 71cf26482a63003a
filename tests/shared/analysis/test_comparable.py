from macbench_shared.analysis.comparable import ComparisonKey, is_suite_release
from macbench_shared.contract.envelope import open_report
from tests import synthetic


def key(packages=None, machine=None, settings=None, **options):
    packages = {"tensorflow": "2.19.1", "keras": "3.16.0"} | (packages or {})
    software = {"python": "3.12.0", "packages": packages}
    result = synthetic.result(**options) | ({} if settings is None else {"settings": settings})
    report = open_report(synthetic.envelope("a", [result], machine, software=software)).report
    return ComparisonKey.of(report, report.results[0])


def test_the_plug_ins_release_sets_a_gpus_results_apart_but_not_a_cpus():
    old, new = {"tensorflow-metal": "1.1.0"}, {"tensorflow-metal": "1.2.0"}
    assert key(old) != key(new)
    assert key(old).across_upgrades() == key(new).across_upgrades()
    assert key(old, device="cpu") == key(new, device="cpu")
    assert key(old).software == "Keras 3.16 on tensorflow 2.19, tensorflow-metal 1.1"
    assert [is_suite_release("tensorflow", key(p).software) for p in (old, new)] == [False, True]


def test_a_workloads_version_sets_results_apart():
    assert key(case={"workload_version": 2}).across_upgrades() != key().across_upgrades()


def test_a_frameworks_upgrade_shares_no_median_but_can_be_judged():
    older = key({"tensorflow": "2.18.1"})
    assert older != key()
    assert older.across_upgrades() == key().across_upgrades()


def test_a_cpu_result_without_onednn_is_labelled_and_shares_no_median_or_verdict():
    on_linux = {"machine": synthetic.workstation(), "device": "cpu"}
    without, usual = key(settings={}, **on_linux), key(**on_linux)
    assert without.software == f"{usual.software}, oneDNN off"
    assert without.across_upgrades() != usual.across_upgrades()
    # TensorFlow for macOS has no oneDNN, so a Mac's stored results go on ranking.
    assert key(settings={}, device="cpu") == key(device="cpu")
