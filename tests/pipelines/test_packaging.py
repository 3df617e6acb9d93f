"""The product as others install and extend it."""

import ast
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

ROOT = Path(__file__).parents[2]
PACKAGES = ["assets", "data_lake", "models", "pipelines"]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = {"celery_workers.py": "celery", "shared_work.py": "celery"}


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
@pytest.mark.parametrize("minor", range(13, 16))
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
    assert works == (f"3.{minor}" == (ROOT / ".python-version").read_text().strip())
    assert ("makes the environment" in said, "needs Python 3.14" in said) == (works, not works)


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_make_keeps_an_environment_that_is_there_and_upgrades_nothing(tmp_path):
    pip = tmp_path / ".venv" / "bin" / "pip"
    pip.parent.mkdir(parents=True)
    pip.write_text('#!/bin/sh\necho "$@" >> asked\n')
    pip.chmod(0o755)
    pip.with_name("activate").touch()
    (tmp_path / "pyproject.toml").touch()
    subprocess.run(["make", "-f", ROOT / "Makefile", "PYTHON=false"], cwd=tmp_path, check=True)
    assert (tmp_path / "asked").read_text() == "install --quiet --editable .[dev]\n"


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
