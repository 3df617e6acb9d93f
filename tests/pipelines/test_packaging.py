"""The product as others install and extend it."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.shops import add_shop, rows_of

ROOT = Path(__file__).parents[2]
PACKAGES = ["assets", "data_lake", "models", "pipelines"]


def test_the_wheel_holds_every_source_file_under_one_name(tmp_path):
    source = tmp_path / "source"
    for package in PACKAGES:
        shutil.copytree(
            ROOT / package, source / package, ignore=shutil.ignore_patterns("data", "__pycache__")
        )
    expected = {f"winnowrec/{p.relative_to(source)}" for p in source.rglob("*") if p.is_file()}
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    build = "from setuptools import build_meta; build_meta.build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected


def test_the_manuals_own_model_runs_through_its_entry_point(tmp_path):
    page = (ROOT / "docs" / "adding-a-model.md").read_text()
    site, folder = tmp_path / "site", add_shop(tmp_path / "work")
    (site / "my_lab-1.dist-info").mkdir(parents=True)
    (site / "my_lab-1.dist-info" / "METADATA").write_text("Name: my-lab\nVersion: 1\n")
    entry = re.search(r'\[project.entry-points."(.+)"\]\n(\w+) = "(.+)"', page).expand(
        r"[\1]\n\2 = \3"
    )
    (site / "my_lab-1.dist-info" / "entry_points.txt").write_text(entry)
    source = re.search(r"```python\n(.+?)```", page, re.DOTALL)[1]

    def run(source):
        (site / "my_lab.py").write_text(source)
        command = [
            Path(sys.executable).with_name("winnowrec"),
            "run",
            "shop",
            "--model",
            "mean_vector",
        ]
        environment = os.environ | {"PYTHONPATH": str(site)}
        subprocess.run([*command, "--set", "batch_size=8"], cwd=folder, env=environment, check=True)
        return rows_of(folder, "SELECT model, config ->> 'batch_size' FROM runs")

    assert run(source) == [("mean_vector", "8")]
    assert len(run(source.replace("0.1", "0.2"))) == 2
