"""What stands on a board when nothing but the workload is asked for."""

import csv
import io

import pytest

from macbench_aggregator.views.filters import Filters
from macbench_aggregator.views.leaderboard import standings
from macbench_aggregator.views.selection import what_filters_hide
from macbench_shared.catalogue.workloads import HEADLINE
from tests.aggregator.views.test_standings import board
from tests.market import suites_software
from tests.synthetic import envelope, mac, payload, result, signed, workstation

T4 = workstation("Tesla T4", 16, capability="7.5")
GTX = workstation("NVIDIA GeForce GTX 1080", 8, capability="6.1")


def finetuned(key, machine, *speeds, workload=HEADLINE, backend="torch", **case):
    """Each speed is a batch size with its samples a second, or with None if it did not fit."""
    results = [
        result(
            speed,
            workload,
            status="ok" if speed else "out_of_memory",
            case={"backend": backend, "batch_size": batch} | case,
        )
        for batch, speed in speeds
    ]
    return envelope(key, results, machine, software=suites_software())


def default_board(service, workload=HEADLINE, **filters):
    return standings(service.medians.of, Filters(**filters).pinned(workload))


def on_release(key, release, machine, speed=1000):
    fields = payload(key, [result(speed)], machine)
    fields["software"]["packages"]["tensorflow"] = release
    return signed(fields, key)


def test_each_gpu_stands_in_its_own_usual_precision_which_its_row_names(service):
    service.send(
        finetuned("t4", T4, (1, 2), precision="float16"),
        finetuned("gtx", GTX, (1, 1), precision="float32"),
        finetuned("new", workstation(), (1, 9)),
        finetuned("new", workstation(), (1, 10), precision="float16"),
        finetuned("t4", T4, (1, 3), precision="bfloat16"),
    )
    expected = [(1, "batch 1"), (2, "batch 1, float16"), (3, "batch 1, float32")]
    assert [(row.rank, row.setup) for row in default_board(service)] == expected
    assert [(row.rank, row.setup) for row in board(service)[:3]] == expected
    asked = default_board(service, precision="float16")
    assert [(row.rank, round(row.samples_per_second)) for row in asked] == [(1, 10), (2, 2)]


def test_a_language_workload_ranks_by_each_hardwares_best_batch(service):
    service.send(
        finetuned("card", workstation(), (1, 4), (4, 12), (16, None)),
        finetuned("mac", mac(), (1, 5), (4, 4.5), backend="mlx"),
        finetuned("small", mac("Apple M1", 8, 8), (1, None), (4, None), backend="mlx"),
    )
    rows = default_board(service)
    assert [(row.rank, row.batch_size) for row in rows] == [(1, 4), (2, 1), (None, 1)]
    assert rows[0].tokens_per_second == pytest.approx(12 * 1024)
    assert rows[0].label.endswith(" · batch 4")
    assert [row.vendor for row in default_board(service, batch_size=1)[:2]] == ["Apple", "NVIDIA"]
    every = board(service, backend="best")
    assert [row.rank for row in every] == [1, 2, None, None, None, None, None]


def test_one_contributors_odd_batch_does_not_displace_a_confirmed_one(service):
    service.send(*(finetuned(number, workstation(), (1, 4)) for number in range(3)))
    service.send(finetuned("liar", workstation(), (3, 40)))
    assert [(row.batch_size, row.machines) for row in default_board(service)] == [(1, 3)]


def test_qlora_rows_name_their_format_and_another_recipe_ranks_apart(app):
    qlora = {"workload": "qwen3-4b-qlora"}
    app.upload(finetuned("card", workstation(), (1, 2), **qlora))
    app.upload(finetuned("mac", mac(), (1, 1), backend="mlx", **qlora))
    app.upload(finetuned("card", workstation(), (1, 3), rank=16, accumulate=4, **qlora))
    rows = default_board(app.service, **qlora)
    assert [(row.rank, row.quantisation) for row in rows] == [(1, "NF4"), (2, "4-bit affine")]
    (row,) = app.get("leaderboard", rank=16)
    assert (row["rank"], row["lora_rank"], row["training"]) == (1, 16, "qlora")
    assert row["samples_per_second"] == pytest.approx(3)
    assert [row["accumulate"] for row in app.get("results", rank=16)] == [4]
    assert "rank 16, accumulating 4" in app.operate("top", "--rank", 16).stdout
    assert "NF4" in app.operate("top").stdout


def test_hardware_with_no_result_on_the_suites_release_is_shown_unranked(app):
    app.upload(on_release("old", "2.16.2", workstation(), speed=5000))
    app.upload(on_release("mac", "2.19.1", mac()))
    app.upload(on_release("old mac", "2.16.2", mac()))
    ranked, other = app.get("leaderboard")
    assert (ranked["vendor"], ranked["rank"], ranked["machines"]) == ("Apple", 1, 1)
    assert (other["vendor"], other["rank"]) == ("NVIDIA", None)
    assert "tensorflow 2.16" in other["framework"]
    assert len(list(csv.DictReader(io.StringIO(app.operate("export").stdout)))) == 2
    (line,) = [line for line in app.operate("top").stdout.splitlines() if "4090" in line]
    assert "tensorflow 2.16" in line
    assert "not ranked" in line


def test_an_empty_table_says_which_filters_hide_what(app):
    assert "no results yet" in app.operate("top").stdout
    app.upload(envelope())

    def said(**filters):
        return what_filters_hide(app.service.medians.of, Filters(**filters))

    assert said(workload="cifar10-cnn", device="cpu").endswith(
        "1 row is hidden by device=cpu (there is: gpu)."
    )
    assert "workload=vgg16 (there is: cifar10-cnn)" in said(workload="vgg16", device="gpu")
    assert "batch_size=8 (there is: 64)" in said(batch_size=8)
    assert "hidden by device=cpu" in app.operate("top", "--device", "cpu").stdout
    assert "hidden by device=cpu" in app.operate("export", "--device", "cpu").stderr


def test_hardware_is_called_unconfirmed_only_where_that_lists_it_last(service):
    service.send(envelope("mine", machine=mac("Apple M19")))
    assert [row.remark for row in board(service)] == ["provisional"]
    service.send(envelope("known"))
    assert [row.remark for row in board(service)] == ["provisional", "unconfirmed hardware"]
