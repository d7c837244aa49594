"""Time and memory of loading 10,000 and 100,000 molecules. Both should be linear, at 4 KB a molecule or less.

    python tools/benchmarks/molecule_loading.py

The molecules are RDKit's ChEMBL series, each with another chain attached. Every load is a process of its own.
Memory is the growth of its peak resident size, which Linux reports.
"""

import argparse
import itertools
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from mmtrain.data.tables import write_table
from mmtrain.plugins.chem import ChEMBLSeries, MoleculeDataset


def kilobytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def measure(path):
    MoleculeDataset(path.with_name("few.csv"), "y")  # RDKit's own memory is not the molecules'
    for label in ("first load", "from the cache"):
        before, start = kilobytes("VmRSS"), time.perf_counter()
        dataset = MoleculeDataset(path, "y")
        seconds, count, workers = time.perf_counter() - start, len(dataset), sum(os.times()[2:4])
        line = f"{count:>7,} molecules, {label}: {seconds:.2f} s, {seconds / count * 1e6:.0f} µs each"
        if label == "first load":
            peak = (kilobytes("VmHWM") - before) / count
            line += f", {peak:.2f} KB each at the peak, {workers / seconds:.1f} cores busy"
        print(line, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--measure", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure:
        return measure(args.measure)
    cores = [key for key in ChEMBLSeries().sample_keys if key.startswith(("Cc", "CC", "CO", "Cn"))]
    chains = ["".join(links) for links in itertools.product(["C", "OC", "NC", "SC", "C(F)"], repeat=4)]
    with tempfile.TemporaryDirectory() as folder:
        for name, size in [("few", 10), *zip(args.sizes, args.sizes, strict=True)]:
            pairs = itertools.islice(itertools.cycle(itertools.product(chains, cores)), size)
            path = Path(folder) / f"{name}.csv"
            write_table(path, ["id", "smiles", "y"], ((n, a + b, n / 7) for n, (a, b) in enumerate(pairs)))
            if name != "few":
                command = [sys.executable, __file__, "--measure", path]
                subprocess.run(command, env={**os.environ, "MMTRAIN_CACHE": folder}, check=True)


if __name__ == "__main__":
    main()
