"""Write the arithmetic check's references, with PyTorch's CPU kernels run eagerly.

Run it after changing a model, its data or its weights, in a Python that has torch and Keras:
`python scripts/make_references.py [WORKLOAD...]`. It shares no kernel with TensorFlow.
"""

import sys
from dataclasses import replace
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT / "shared"), str(ROOT / "workloads")]


def main() -> None:
    from macbench_shared.catalogue.target import Target
    from macbench_shared.catalogue.workloads import WORKLOADS
    from macbench_shared.contract.job import Job
    from macbench_workloads import trial
    from macbench_workloads.native.language import GRIDS

    folder, grids = ROOT / "workloads" / "macbench_workloads" / "references", dict(GRIDS)
    for name in sys.argv[1:] or WORKLOADS:
        usual = WORKLOADS[name].usual(Target())
        job = Job(**vars(usual), workload=name, device="cpu", backend="torch", task="reference")
        # PyTorch also makes the reference for MLX's 4-bit format, from weights on MLX's grid.
        for backend in grids if usual.training == "qlora" else ["torch"]:
            GRIDS["torch"] = grids[backend]
            file = folder / replace(job, backend=backend).shipped_reference
            trial.write_reference(replace(job, reference_file=str(file), batch_size=1))
            print(file.name)


if __name__ == "__main__":
    main()
