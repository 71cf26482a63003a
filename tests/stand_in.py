"""A stand-in for tensorflow-metal's GPU on Linux: the same kernels, each computed by the CPU's.

Its source and the kernel table are not part of the project. It is built once, into .tools/.
"""

import hashlib
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / ".tools" / "stand-in"


def variables_of_stand_in(shared):
    """The environment in which TensorFlow sees that GPU."""
    import fcntl

    source, release = shared / "metal" / "stand_in.cc", metadata.version("tensorflow")
    packages = FOLDER / release
    library = packages / f"stand_in_{hashlib.sha256(source.read_bytes()).hexdigest()[:12]}.so"
    FOLDER.mkdir(parents=True, exist_ok=True)
    with (FOLDER / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not library.exists():
            _build(source, release, library)
    return {
        "PYTHONPATH": str(packages),
        "TF_PLUGGABLE_DEVICE_LIBRARY_PATH": str(library),
        "STAND_IN_KERNELS": str(shared / "metal" / "kernels.txt"),
    }


def _build(source, release, library):
    # Like the Mac's wheel, tensorflow-cpu has no CUDA kernels that would claim the device.
    install = ["-m", "pip", "install", "-q", "--no-deps", "--upgrade", "--target", library.parent]
    subprocess.run([sys.executable, *install, f"tensorflow-cpu=={release}"], check=True)
    tensorflow, unfinished = library.parent / "tensorflow", library.with_suffix(".part")
    options = ["-std=c++17", "-w", "-shared", "-fPIC", "-DNDEBUG", f"-I{tensorflow}/include"]
    options += ["-D_GLIBCXX_USE_CXX11_ABI=1", "-DEIGEN_MAX_ALIGN_BYTES=64"]
    links = [f"-L{tensorflow}", f"-Wl,-rpath,{tensorflow}"]
    links += ["-l:libtensorflow_framework.so.2", "-l:libtensorflow_cc.so.2"]
    subprocess.run(["g++", *options, source, "-o", unfinished, *links], check=True)
    unfinished.rename(library)


@pytest.fixture(scope="session")
def stand_in(shared):
    if sys.platform != "linux" or not shutil.which("g++"):
        pytest.skip("needs Linux and g++")
    return variables_of_stand_in(shared)
