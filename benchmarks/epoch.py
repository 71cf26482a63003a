"""The projected epoch against a real `train` epoch, on 50,000 synthetic CIFAR images."""

from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from benchmarks.commands import agent, target
from macbench_shared.catalogue.workloads import CLASSIC, QUICK
from tests.archives import write_cifar10
from tests.programs import PLANTED


def main() -> None:
    with TemporaryDirectory() as home:
        archive = write_cifar10(Path(home), 50_000, 10_000)
        trust = {
            "PYTHONPATH": str(PLANTED),
            "PLANTED_FAULT": "trusted_archive",
            "PLANTED_ARCHIVE": str(archive),
        }
        for name in (name for name in QUICK if name in CLASSIC):
            case = ("--workload", name, "--device", "cpu")
            before = agent(home, "run", *case)
            (epoch,) = agent(home, "train", *case, "--epochs", "1", "--archives", home, **trust)
            projected = fmean(row["epoch_seconds"] for row in before + agent(home, "run", *case))
            gap = projected / epoch["train_seconds"] - 1
            target(
                f"{name}: projected {projected:.1f} s, trained {epoch['train_seconds']:.1f} s, "
                f"{gap:+.1%} (within 10%)",
                abs(gap) <= 0.1,
            )


if __name__ == "__main__":
    main()
