"""Write the arithmetic check's references, with PyTorch's CPU kernels run eagerly.

Run it after changing a model, its data or its weights, in a Python that has torch and Keras:
`python scripts/make_references.py [WORKLOAD...]`. It shares no kernel with TensorFlow.
"""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT / "shared"), str(ROOT / "workloads")]


def main() -> None:
    from macbench_shared.catalogue.workloads import WORKLOADS
    from macbench_shared.contract.job import Job
    from macbench_workloads import trial

    for name in sys.argv[1:] or WORKLOADS:
        target = ROOT / "workloads" / "macbench_workloads" / "references" / f"{name}.npz"
        job = Job(name, 1, backend="torch", task="reference", reference_file=str(target))
        trial.write_reference(job)
        print(target.name)


if __name__ == "__main__":
    main()
