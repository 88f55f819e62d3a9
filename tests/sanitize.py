"""Builds the C++ library and the plugin under sanitizers, and runs tests on that build.

python tests/sanitize.py address,undefined | thread
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pybind11

ROOT, PROGRAMS = Path(__file__).absolute().parent.parent, Path(sys.executable).parent
# The runtime library, and the tests. These load the C++ code in Python, in `lmp` and in torch.
RUNS = {
    "address,undefined": ("libasan.so", "sanitized"),
    "thread": ("libtsan.so", "threaded"),
}


def main(sanitizers):
    runtime, marker = RUNS[sanitizers]
    folder = ROOT / "build" / sanitizers.partition(",")[0]
    env = os.environ | {"PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"}
    settings = {"DPRUN_SANITIZE": sanitizers, "Python_EXECUTABLE": sys.executable}
    settings |= {"pybind11_DIR": pybind11.get_cmake_dir(), "CMAKE_BUILD_TYPE": "Sanitized"}
    for words in (
        ["-S", ROOT, "-B", folder, "-G", "Ninja", *(f"-D{k}={v}" for k, v in settings.items())],
        ["--build", folder],
        ["--install", folder, "--prefix", folder / "site"],
    ):
        subprocess.run(["cmake", *words], env=env, check=True)
    shutil.copytree(ROOT / "plugin" / "dprun", folder / "site" / "dprun", dirs_exist_ok=True)

    # An editable install would take each import of dprun, in this Python and in those it starts.
    (folder / "site" / "sitecustomize.py").write_text(
        "import sys\n"
        "sys.meta_path[:] = [x for x in sys.meta_path if 'editable' not in x.__module__]\n"
    )
    # Python is no C++ program, so the runtime must be shown the C++ library to see exceptions.
    libraries = (
        subprocess.check_output(["c++", f"-print-file-name={name}"], text=True).strip()
        for name in (runtime, "libstdc++.so")
    )
    variables = {
        "LD_PRELOAD": " ".join(libraries),
        "PYTHONPATH": str(folder / "site"),
        # Python and LAMMPS leak by design. The fuzzers look for leaks of our own.
        "ASAN_OPTIONS": "detect_leaks=0:abort_on_error=1",
        "UBSAN_OPTIONS": "print_stacktrace=1:abort_on_error=1",
        "TSAN_OPTIONS": "halt_on_error=1",
        "OPENBLAS_NUM_THREADS": "1",
    }
    # GCC 12's runtimes fail where the kernel lays out memory too randomly.
    fixed = ["setarch", "-R"] if subprocess.call(["setarch", "-R", "true"]) == 0 else []
    python = [*fixed, "env", *(f"{k}={v}" for k, v in variables.items()), sys.executable]
    check = f"import dprun._native as n; assert n.__file__.startswith({str(folder)!r}), n.__file__"
    subprocess.run([*python, "-c", check], check=True)
    return subprocess.call([*python, "-m", "pytest", "-n", "auto", "-m", marker], cwd=ROOT)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
