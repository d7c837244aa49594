"""ESOL with four clients: is a federation worth joining, which recipe is best, and what ails FLIT+?

    python tools/benchmarks/flit_esol.py targets --seeds 3 --jobs 2
    python tools/benchmarks/flit_esol.py recipes
    python tools/benchmarks/flit_esol.py vat --seeds 3

Each is a sweep, so the same command goes on where it was stopped.
"""

import argparse
from pathlib import Path
from statistics import mean

from mmtrain.engine.run_folder import RunFolder
from mmtrain.sweep.grid import Setting, parse_grid, plan
from mmtrain.sweep.sweep import Sweep

SHORT = "fedavg train_cfg.max_epochs=15 federation.local_steps=20"
PUBLISHED = f"{SHORT} trainer.type=FLITPlusTrainer"
EMBEDDED = f"{PUBLISHED} trainer.vat_layer=embed"

# Each row is one of ESOL's configs, and its overrides.
STUDIES = {
    "targets": {
        "pooled": "pooled",
        "recommended": "recommended",
        **{f"client {client} alone": f"alone federation.only_client={client}" for client in range(4)},
    },
    "recipes": {
        "pooled": "pooled",
        "FedAvg": "fedavg",
        "FedAvgM": "fedavgm",
        "FedAvgM, lr 2e-3": "fedavgm optim_wrapper.optimizer.lr=2e-3",
        "FedAvgM, 90 rounds of 5": "recommended",
    },
    "vat": {
        "FedAvg": SHORT,
        "FLIT": f"{SHORT} trainer.type=FLITTrainer",
        "FLIT+ as published": PUBLISHED,
        "γ = 2": f"{PUBLISHED} trainer.reweight.gamma=2",
        "λ = 0.01": f"{PUBLISHED} trainer.reweight.vat_difficulty=0.01",
        "ρ = 0.01": f"{PUBLISHED} trainer.reweight.vat_weight=0.01",
        "ε = 0.1": f"{PUBLISHED} trainer.vat_eps=0.1",
        "ε = 0.01": f"{PUBLISHED} trainer.vat_eps=0.01",
        "embedded": EMBEDDED,
        "embedded, ε = 0.01": f"{EMBEDDED} trainer.vat_eps=0.01",
        "the same, ρ = 0.1": f"{EMBEDDED} trainer.vat_eps=0.01 trainer.reweight.vat_weight=0.1",
    },
}


def setting_of(name, row, seeds):
    method, *overrides = row.split()
    grid = parse_grid([*overrides, f"randomness.seed={','.join(map(str, range(seeds)))}"])
    return Setting(name, {}, plan([f"mmtrain::flit/esol_{method}.py"], grid)[0].runs)


def scores_of(folder):
    """Validation and test RMSE, and the task loss and VAT discrepancy of the last round."""
    run = RunFolder.open(folder)
    last = [record for record in run.records() if record["stage"] == "train"][-1]
    summary = run.summary()
    return summary["val"]["rmse"], summary["test"]["rmse"], last.get("task_loss", last["loss"]), last.get("vat", 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("study", choices=list(STUDIES))
    parser.add_argument("--rows", nargs="+", help="only these rows of the study")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/flit_esol"))
    args = parser.parse_args()
    rows = STUDIES[args.study]
    settings = {name: setting_of(name, rows[name], args.seeds) for name in args.rows or rows}
    sweep = Sweep(list(settings.values()), args.work_dir)
    sweep.run(args.jobs)
    if sweep.failures:
        raise SystemExit(1)

    print(f"{'':24} val RMSE  test RMSE  last ℓ  last v  test RMSE by seed")
    tests = {}
    for name, setting in settings.items():
        scores = [scores_of(args.work_dir / run.name) for run in setting.runs]
        val, tests[name], loss, vat = map(mean, zip(*scores, strict=True))
        by_seed = " ".join(f"{test:.3f}" for _, test, *_ in scores)
        print(f"{name:24} {val:8.3f} {tests[name]:10.3f} {loss:7.3f} {vat:7.3f}  {by_seed}")
    if {"recommended", "pooled"} <= tests.keys():
        print(f"recommended / pooled: {tests['recommended'] / tests['pooled']:.3f} (target: at most 1.05)")


if __name__ == "__main__":
    main()
