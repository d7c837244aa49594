"""Time `mmtrain check` on the quickstart beside `import lightning`. The target is a ratio under 2.

    python tools/benchmarks/check_speed.py [--repeats 3]

Each is a fresh process, and they take turns. The first check has an empty cache, and must featurise.
"""

import argparse
import os
import subprocess
import sys
import tempfile

import numpy as np

IMPORT = ["-c", "import lightning"]
CHECK = ["-m", "mmtrain", "check", "mmtrain::quickstart.py"]


def seconds(arguments: list[str], cache: str) -> tuple[float, float]:
    """Wall time and CPU time."""
    start, environment = os.times(), os.environ | {"MMTRAIN_CACHE": cache}
    subprocess.run([sys.executable, *arguments], check=True, env=environment, stdout=subprocess.DEVNULL)
    spent = os.times_result([after - before for before, after in zip(start, os.times(), strict=True)])
    return spent.elapsed, spent.children_user + spent.children_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    with tempfile.TemporaryDirectory() as cache:
        seconds(IMPORT, cache)  # so that the system has the libraries' files at hand for both
        first = seconds(CHECK, cache)
        pairs = [(seconds(IMPORT, cache), seconds(CHECK, cache)) for _ in range(repeats)]
    imported, checked = (np.median(runs, axis=0) for runs in zip(*pairs, strict=True))
    for name, times in {"import lightning": imported, "check": checked, "check, empty cache": first}.items():
        wall, cpu = np.divide(times, imported)
        print(f"{name:19} wall {times[0]:5.2f} s ({wall:.2f} times)   CPU {times[1]:5.2f} s ({cpu:.2f} times)")


if __name__ == "__main__":
    main()
