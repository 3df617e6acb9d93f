"""Time an epoch with one validation pass, here and in MMRec, one after the other.

    python benchmarks/versus_mmrec.py MMREC_CHECKOUT BABY_FOLDER

The checkout must already run. Narrow features are rotated up to the published widths, which keeps
their cosines. Our models train to the end, so that each time stands beside its accuracy.
"""

import argparse
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from winnowrec.pipelines import api
from winnowrec.pipelines.output import show

TRUE_WIDTHS = {"image_feat.npy": 4096, "text_feat.npy": 384}
TARGET_RECALL = 0.1
THEIR_EPOCHS = 3
# One point of each of their grids. Their batch is 2,048 and their width 64.
PEERS: dict[str, dict[str, list[float]]] = {
    "LightGCN": {"n_layers": [4], "reg_weight": [1e-4]},
    "MGCN": {"cl_loss": [0.01]},
    "FREEDOM": {"dropout": [0.8], "reg_weight": [1e-4]},
}
THEIR_BATCH = {"batch_size": 2048, "learning_rate": 0.005}
OURS: dict[str, list[tuple[str, dict[str, float]]]] = {
    "LightGCN": [("lightgcn", THEIR_BATCH)],
    "MGCN": [
        ("jbm_diff", THEIR_BATCH),
        ("jbm_diff", THEIR_BATCH | {"width": 64}),
        ("jbm_diff", {}),
    ],
    "FREEDOM": [("winnow", {})],
}


def widen(source: Path, target: Path) -> None:
    shutil.copytree(source, target, copy_function=shutil.copyfile)
    target.chmod(0o755)
    for name, width in TRUE_WIDTHS.items():
        narrow = np.load(source / name).astype(np.float32)
        rotation, _ = np.linalg.qr(np.random.default_rng(0).normal(size=(width, narrow.shape[1])))
        np.save(target / name, narrow @ rotation.T.astype(np.float32))


def their_epoch(checkout: Path, data: Path, model: str, grid: dict[str, list[float]]) -> float:
    """The median of the times that MMRec logs. Its test pass in every epoch is not counted."""
    config = grid | {
        "data_path": f"{data.parent}/",
        "epochs": THEIR_EPOCHS,
        "topk": [20],
        "metrics": ["Recall"],
        "save_recommended_topk": False,
    }
    call = f"from utils.quick_start import quick_start as q; q({model!r}, 'baby', {config}, False)"
    command = [sys.executable, "-c", call]
    log = subprocess.run(command, cwd=checkout / "src", capture_output=True, text=True, check=True)
    return sum(
        statistics.median(map(float, re.findall(rf"{part} \[time: ([\d.]+)s", log.stderr)))
        for part in ("training", "evaluating")
    )


def our_run(folder: Path, model: str, settings: dict[str, float]) -> dict[str, float | None]:
    command = [str(Path(sys.executable).with_name("winnowrec")), "run", "baby", "--model", model]
    command += [f"--set={name}={value}" for name, value in settings.items()]
    process = subprocess.Popen(command, cwd=folder, stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{model} failed")
    latest = "run_id = (SELECT arg_max(run_id, finished_at) FROM runs)"
    epochs = api.sql(
        "SELECT train_seconds + eval_seconds AS seconds, valid_score FROM epochs "
        f"WHERE {latest} ORDER BY epoch",
        folder=folder,
    )
    recall = api.sql(
        "SELECT value FROM (FROM metrics UNION ALL FROM trial_metrics) "
        f"WHERE {latest} AND split = 'test' AND metric = 'recall' AND k = 20",
        folder=folder,
    )
    reached = epochs["seconds"].cum_sum().filter(epochs["valid_score"] >= TARGET_RECALL)
    return {
        "epoch_s": statistics.median(epochs["seconds"]),
        f"to_valid_{TARGET_RECALL}_s": reached[0] if len(reached) else None,
        "test_recall@20": recall.item(),
        "peak_gb": usage.ru_maxrss * 1024 / 1e9,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("baby", type=Path)
    arguments, rows = parser.parse_args(), []
    os.environ.pop("WINNOWREC_LAKE", None)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        widen(arguments.baby, folder / "baby")
        api.add("baby", folder / "baby", folder=folder)
        for peer, grid in PEERS.items():
            theirs = their_epoch(arguments.checkout, folder / "baby", peer, grid)
            for model, settings in OURS[peer]:
                ours = {
                    "model": model,
                    "settings": str(settings),
                    **our_run(folder, model, settings),
                }
                rows.append(ours | {"peer": peer, "peer_epoch_s": theirs})
    show(pl.DataFrame(rows).with_columns(ratio=pl.col("peer_epoch_s") / pl.col("epoch_s")))


if __name__ == "__main__":
    main()
