"""The product as others install and extend it."""

import ast
import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from tests.shops import add_shop, rows_of

ROOT = Path(__file__).parents[2]
PACKAGES = ["assets", "data_lake", "models", "pipelines"]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = {"celery_workers.py": "celery"}


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_every_package_that_the_source_imports_is_declared():
    providers, undeclared = packages_distributions(), set()
    for path in (path for package in PACKAGES for path in (ROOT / package).rglob("*.py")):
        extra = PROJECT["optional-dependencies"].get(EXTRAS.get(path.name), [])
        declared = {canonicalize_name(Requirement(r).name) for r in PROJECT["dependencies"] + extra}
        for module in set(imported_by(path)) - sys.stdlib_module_names - {"winnowrec"}:
            if declared.isdisjoint(map(canonicalize_name, providers.get(module, []))):
                undeclared.add(module)
    assert undeclared == set()


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
@pytest.mark.parametrize("minor", range(10, 15))
def test_make_takes_the_pythons_that_pip_would_and_names_them(minor, tmp_path):
    python = tmp_path / "python.py"
    python.write_text(
        f"import sys\nsys.version_info = (3, {minor}, 0)\n"
        "exec(sys.argv[2]) if sys.argv[1] == '-c' else sys.exit('makes the environment')"
    )
    (tmp_path / "pyproject.toml").touch()
    command = ["make", "-f", ROOT / "Makefile", f"PYTHON={sys.executable} {python}"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    works = f"3.{minor}" in SpecifierSet(PROJECT["requires-python"])
    assert works == (11 <= minor <= 13)
    assert ("makes the environment" in said, "Python 3.11 to 3.13" in said) == (works, not works)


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
