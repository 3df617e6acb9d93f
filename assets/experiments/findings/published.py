"""Tables 1 to 3 of the JBM-Diff paper, and how a dataset here differs from the paper's."""

from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import polars as pl

# By users, items and interactions: the name, and the rows in each split of MMRec's files.
_BENCHMARKS = {
    (19_445, 7_050, 160_792): ("Baby", (118_551, 20_559, 21_682)),
    (35_598, 18_357, 296_337): ("Sports", (218_409, 37_899, 40_029)),
    (39_387, 23_033, 278_677): ("Clothing", (197_338, 40_150, 41_189)),
}
_DIMENSIONS = {"image": 4096, "text": 384}


@dataclass(frozen=True)
class Published:
    name: str
    results: pl.DataFrame
    """model, variant, and a column for each metric."""
    differences: dict[str, str]
    """By the mark that the published rows get."""

    @property
    def source(self) -> str:
        return " ".join(["published", *self.differences])

    @property
    def notes(self) -> list[str]:
        intro = (
            f"The published results are on Amazon {self.name}, and from the JBM-Diff paper but for "
            "those of freedom, mgcn and mmssl, which are their own authors'."
        )
        return [intro, *(f"{mark} {text}" for mark, text in self.differences.items())]


def published(dataset: dict[str, Any], modalities: pl.DataFrame) -> Published | None:
    """For rows of the tables `datasets` and `modalities`; None unless the sizes are a paper's."""
    size = dataset["users"], dataset["items"], dataset["interactions"]
    if size not in _BENCHMARKS:
        return None
    name, split_sizes = _BENCHMARKS[size]
    differences = {}
    sizes = dataset["train_rows"], dataset["valid_rows"], dataset["test_rows"]
    if dataset["split_method"] != "given" or sizes != split_sizes:
        differences["†"] = f"The split differs: ours is {dataset['split_method']}, not the paper's."
    widths = dict(modalities.select("modality", "width").rows())
    if widths != _DIMENSIONS or not modalities["came_with_data"].all():
        ours = ", ".join(f"{width:,}-d {name}" for name, width in widths.items()) or "none"
        differences["‡"] = (
            f"The features differ: ours are {ours}; the paper's are the benchmark's own "
            "4,096-d image and 384-d text vectors."
        )
    results = pl.read_csv(files(__package__).joinpath("published.csv").read_bytes())
    return Published(name, results.filter(dataset=name).drop("dataset"), differences)
