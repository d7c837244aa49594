"""Make the tables of docs/method-table.md from the configs in configs/flit/.

    python tools/benchmarks/method_table.py --jobs 2

It runs sweeps, which go on where they were stopped, and compares each method with FedAvg seed by seed.
"""

import argparse
import math
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mmtrain.cli import main as mmtrain
from mmtrain.engine.run_folder import RunFolder
from mmtrain.plots.canvas import BLUE, GREY, ORANGE, canvas, legend_below

SETS = {"esol": "ESOL", "freesolv": "FreeSolv", "bbbp": "BBBP"}
OTHER_SETS = {
    "lipophilicity": "Lipophilicity",
    "bace": "BACE",
    "clintox": "ClinTox",
    "sider": "SIDER",
    "tox21": "Tox21",
}
METHODS = {
    "pooled": "pooled",
    "fedavg": "FedAvg",
    "fedavgm": "FedAvgM",
    "fedprox": "FedProx",
    "fedfocal": "FedFocal",
    "flit": "FLIT",
    "fedvat": "FedVAT",
    "flitplus": "FLIT+",
}
ALONE, BEST_ALONE = "alone, mean of the 4 clients", "alone, best client on validation"
SEEDS, CLIENTS = (0, 1, 2), (0, 1, 2, 3)
STUDENT_T = 4.303  # the two-sided 95% point for three pairs
KINDS = {"pooled": ["pooled"], "federated": list(METHODS)[1:], "alone": ["alone"], "recommended": ["recommended"]}


def sweep_commands(part: str, work_dir: Path) -> Iterator[list[str]]:
    """The sweeps of one of SETS, or of all OTHER_SETS."""
    names, seeds = ([part], SEEDS) if part in SETS else (list(OTHER_SETS), SEEDS[:1])
    for kind in ("pooled", "federated", "alone") if part in SETS else ("pooled", "recommended"):
        command = ["sweep", *(f"mmtrain::flit/{name}_{method}.py" for name in names for method in KINDS[kind])]
        command += ["--work-dir", str(work_dir / part / kind), "--grid", f"randomness.seed={','.join(map(str, seeds))}"]
        if kind == "alone":
            command.append(f"federation.only_client={','.join(map(str, CLIENTS))}")
        yield command


class Scores:
    """Reads the finished runs. One that is missing gives NaN."""

    def __init__(self, work_dir: Path) -> None:
        self.work_dir = work_dir
        self.metrics: dict[str, str] = {}

    def of_run(self, name: str, method: str, seed: int, stage: str, setting: str = "") -> float:
        kind = next(kind for kind, methods in KINDS.items() if method in methods)
        sweep = self.work_dir / (name if name in SETS else "others") / kind
        run = RunFolder.latest(sweep / "flit" / f"{name}_{method}" / setting / f"randomness.seed={seed}")
        if run is None or run.summary().get("status") != "finished":
            return math.nan
        scores = run.summary()[stage]
        metric = self.metrics[name] = "rmse" if "rmse" in scores else "roc_auc"
        return scores[metric]

    def by_method(self, name: str, stage: str) -> dict[str, np.ndarray]:
        """Each row's scores on one data set, `(seeds,)`."""
        alone, alone_val = (
            np.array(
                [
                    [self.of_run(name, "alone", seed, part, f"federation.only_client={c}") for c in CLIENTS]
                    for seed in SEEDS
                ]
            )
            for part in (stage, "val")
        )
        rows = {
            label: np.array([self.of_run(name, method, seed, stage) for seed in SEEDS])
            for method, label in METHODS.items()
        }
        best = (self.sign(name) * alone_val).argmax(axis=1)
        return {ALONE: alone.mean(axis=1), BEST_ALONE: alone[range(len(SEEDS)), best], **rows}

    def sign(self, name: str) -> int:
        return -1 if self.metrics.get(name) == "rmse" else 1

    def heading(self, name: str) -> str:
        return "RMSE ↓" if self.sign(name) < 0 else "ROC AUC ↑"


def print_table(title: str, header: list[str], rows: list[list[str]]) -> None:
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")


def difference(scores: np.ndarray, baseline: np.ndarray) -> str:
    """A seed fixes the split, so its two runs are a pair. Bold if the 95% interval leaves out zero."""
    mean, margin = (scores - baseline).mean(), STUDENT_T * (scores - baseline).std(ddof=1) / math.sqrt(len(scores))
    text = f"{mean:+.3f} ± {margin:.3f}".replace("-", "−")
    return f"**{text}**" if abs(mean) > margin else text


def report(scores: Scores, picture: Path) -> None:
    val, test = ({name: scores.by_method(name, stage) for name in SETS} for stage in ("val", "test"))
    header = ["method", *(f"{title}, {scores.heading(name)}" for name, title in SETS.items())]
    labels = [ALONE, BEST_ALONE, *METHODS.values()]
    for title, found in (("Test", test), ("Validation", val)):
        rows = [
            [label, *(f"{s[label].mean():.3f} ± {s[label].std(ddof=1):.3f}" for s in found.values())]
            for label in labels
        ]
        print_table(f"{title}: mean ± standard deviation over the seeds", header, rows)

    rows = []
    for label in (label for label in labels if label != "FedAvg"):
        wins = sum((scores.sign(name) * (s[label] - s["FedAvg"]) > 0).sum() for name, s in test.items())
        cells = [difference(s[label], s["FedAvg"]) for s in test.values()]
        rows.append([label, *cells, f"{wins} of {len(SETS) * len(SEEDS)}"])
    print_table("Test score minus FedAvg's, with its 95% interval", [*header, "better than FedAvg"], rows)

    rows = []
    for name, title in OTHER_SETS.items():
        found = [scores.of_run(name, method, 0, "test") for method in ("pooled", "recommended")]
        rows.append([title, scores.heading(name), *(f"{score:.3f}" for score in found)])
    print_table("The other sets: test, one seed", ["set", "score", "pooled", "recommended"], rows)
    draw(test, scores, picture)


def draw(test: dict[str, dict[str, np.ndarray]], scores: Scores, path: Path) -> None:
    with canvas(path, 10, 3.4) as figure:
        lines = {}
        for axes, (name, rows) in zip(figure.subplots(1, len(test), sharey=True), test.items(), strict=True):
            for place, (label, values) in enumerate(rows.items()):
                kind = "federated" if label in list(METHODS.values())[1:] else "not federated"
                colour = BLUE if kind == "federated" else ORANGE
                (lines[f"mean, {kind}"],) = axes.plot(values.mean(), place, "o", color=colour, zorder=3)
                (lines["one seed"],) = axes.plot(values, [place] * len(values), "|", color=GREY, markersize=7)
            lines["FedAvg"] = axes.axvline(rows["FedAvg"].mean(), color=BLUE, linewidth=0.8, alpha=0.5)
            axes.set_title(f"{SETS[name]}, test {scores.heading(name)}", loc="left")
            axes.set_yticks(range(len(rows)), list(rows))
            axes.set_ylim(len(rows) - 0.4, -0.6)
        legend_below(figure, dict(sorted(lines.items())))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jobs", default="1", help="how many runs at a time")
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/method_table"))
    parts = [*SETS, "others"]
    parser.add_argument("--parts", nargs="*", choices=parts, default=parts, help="train only these, or none")
    args = parser.parse_args()
    worst = 0
    for part in args.parts:
        for command in sweep_commands(part, args.work_dir):
            worst = max(worst, mmtrain([*command, "--jobs", args.jobs]))
            if worst > 1:
                return worst
    report(Scores(args.work_dir), args.work_dir / "method-table.png")
    return worst


if __name__ == "__main__":
    sys.exit(main())
