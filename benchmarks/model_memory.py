"""The peak memory of a whole run of each model: one epoch, validation and test.

python benchmarks/model_memory.py NAME [MODEL ...]    # in a working folder that lists NAME
"""

import sys

from measuring import measured

from winnowrec.models.recommenders.registry import PRESETS
from winnowrec.pipelines import api


def train(dataset: str, model: str) -> None:
    if not api.run(dataset, models=[model], settings={"epochs": 1}).computed:
        sys.exit(f"This run of {model} was in the lake already. Use a new working folder.")


if __name__ == "__main__":
    dataset, *models = sys.argv[1:]
    for model in models or PRESETS["jbm_diff_table2"]["leaderboard.models"]:
        print(f"{model}: {measured(train, dataset, model)}", flush=True)
