"""Time an epoch with one validation pass, here and in MMRec, one after the other.

    python benchmarks/versus_mmrec.py MMREC_CHECKOUT BABY_FOLDER [--peers MGCN ...] [--epochs N]

The checkout must already run. Narrow features are rotated up to the published widths, which keeps
their cosines. Our models have their defaults, with which their accuracy is measured.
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
from winnowrec.pipelines.cli.output import show

TRUE_WIDTHS = {"image_feat.npy": 4096, "text_feat.npy": 384}
TARGET_RECALL = 0.1
OUR_EPOCHS = 6
# One point of each of their grids. Their batch is 2,048 and their width 64.
_POINT = {"reg_weight": 1e-3, "learning_rate": 1e-3}
PEERS: dict[str, dict[str, float]] = {
    "BPR": {"reg_weight": 0.01},
    "VBPR": {"reg_weight": 2.0},
    "LightGCN": {"n_layers": 4, "reg_weight": 1e-4},
    "BM3": {"n_layers": 1, "dropout": 0.5, "reg_weight": 0.1},
    "SLMRec": {"learning_rate": 1e-3, "ssl_temp": 0.5, "ssl_alpha": 0.1, "reg": 1e-3},
    "FREEDOM": {"dropout": 0.8, "reg_weight": 1e-4},
    "MGCN": {"cl_loss": 0.01},
    "LGMRec": {},
    "LATTICE": _POINT,
    "GRCN": _POINT,
    "MMGCN": _POINT,
}
ALSO_BESIDE = {"MGCN": ["jbm_diff"], "FREEDOM": ["winnow"]}


def widen(source: Path, target: Path) -> None:
    shutil.copytree(source, target, copy_function=shutil.copyfile)
    target.chmod(0o755)
    for name, width in TRUE_WIDTHS.items():
        narrow = np.load(source / name).astype(np.float32)
        rotation, _ = np.linalg.qr(np.random.default_rng(0).normal(size=(width, narrow.shape[1])))
        np.save(target / name, narrow @ rotation.T.astype(np.float32))


def their_epoch(checkout: Path, data: Path, model: str, epochs: int) -> float:
    """The median of the times that MMRec logs. Its test pass in every epoch is not counted."""
    config = {name: [value] for name, value in PEERS[model].items()} | {
        "data_path": f"{data.parent}/",
        "epochs": epochs,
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


def our_epoch(folder: Path, model: str) -> dict[str, float | None]:
    api.run("baby", models=[model], settings={"epochs": OUR_EPOCHS}, folder=folder)
    epochs = api.sql(
        "SELECT train_seconds + eval_seconds AS seconds, valid_score FROM epochs "
        "WHERE run_id = (SELECT arg_max(run_id, finished_at) FROM runs) ORDER BY epoch",
        folder=folder,
    )
    reached = epochs["seconds"].cum_sum().filter(epochs["valid_score"] >= TARGET_RECALL)
    return {
        "epoch_s": statistics.median(epochs["seconds"]),
        f"to_valid_{TARGET_RECALL}_s": reached[0] if len(reached) else None,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("baby", type=Path)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--epochs", type=int, default=3, help="Of MMRec's.")
    arguments, rows = parser.parse_args(), []
    os.environ.pop("WINNOWREC_LAKE", None)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        widen(arguments.baby, folder / "baby")
        api.add("baby", folder / "baby", folder=folder)
        for peer in arguments.peers:
            theirs = their_epoch(arguments.checkout, folder / "baby", peer, arguments.epochs)
            for model in [peer.lower(), *ALSO_BESIDE.get(peer, [])]:
                ours = our_epoch(folder, model)
                rows.append({"model": model, **ours, "peer": peer, "peer_epoch_s": theirs})
                print(rows[-1], file=sys.stderr)
    show(pl.DataFrame(rows).with_columns(ratio=pl.col("peer_epoch_s") / pl.col("epoch_s")))


if __name__ == "__main__":
    main()
