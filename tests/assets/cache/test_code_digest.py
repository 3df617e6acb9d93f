import ast
import shutil
import subprocess
import sys
from importlib import import_module, invalidate_caches
from pathlib import Path

import pytest

from winnowrec.assets import cache
from winnowrec.assets.cache import code_digest as digests
from winnowrec.assets.cache.code_digest import code_digest
from winnowrec.assets.features import modalities
from winnowrec.assets.ingest import ingestion
from winnowrec.assets.training import recipe
from winnowrec.models.recommenders import registry

SOURCES = {
    "__init__": "",
    "stage": "from .unread import log\ndef code(): return code_digest(__name__, 'lab.model')",
    "model": '''
"""A model."""
from dataclasses import dataclass
from functools import cache, singledispatch
from math import floor

from lab.handed import Rows
from . import helper
from .low import scale
from .high import shift

LIMIT = 3

@dataclass
class Config:
    width: int = 8
    """Of a vector."""

@cache
def score(rows: Rows, k=1):
    from .late import more
    return floor(helper.f(scale(shift(rows.mean()))) + more)

@singledispatch
def show(value: int): ...
''',
    "helper": "def f(x): return x",
    "low": "from .first import N\ndef scale(x): return N * x\ndef shift(x): return N + x",
    "high": "from .second import N\ndef scale(x): return N * x\ndef shift(x): return N + x",
    "first": "N = 1",
    "second": "N = 2",
    "late": "more = 1",
    "handed": "class Rows:\n def mean(self): return 0",
    "unread": "log = print",
}


def forget():
    for cached in (code_digest, digests._source, digests._spec):
        cached.cache_clear()
    for name in [name for name in sys.modules if name.partition(".")[0] == "lab"]:
        del sys.modules[name]
    invalidate_caches()


@pytest.fixture
def key(tmp_path, monkeypatch):
    """Of a package `lab`, with some of its modules changed, or left out for None."""
    monkeypatch.syspath_prepend(tmp_path)

    def of(changes, model="lab.model"):
        shutil.rmtree(tmp_path / "lab", ignore_errors=True)
        for name, source in (SOURCES | changes).items():
            if source is not None:
                (path := tmp_path / "lab" / f"{name}.py").parent.mkdir(exist_ok=True)
                path.write_text(source)
        forget()
        return code_digest("lab.stage", model)

    yield of
    forget()


def edited(module, *replacements):
    source = SOURCES[module]
    for old, new in zip(replacements[::2], replacements[1::2], strict=True):
        assert old in source
        source = source.replace(old, new)
    return {module: source}


TYPED = "from typing import TYPE_CHECKING, Any\nif TYPE_CHECKING:\n from .model import Config\n"
SAME = {
    "comment": edited("helper", "return x", "return (x)  # why"),
    "docstring": edited("model", "A model.", "Another.") | {"__init__": '"""A lab."""'},
    "new docstring": edited("helper", "return x", '\n """Why."""\n return x'),
    "field's docstring": edited("model", "Of a vector.", "Reworded."),
    "annotation": edited("model", "k=1)", "k: int = 1) -> int", "LIMIT =", "LIMIT: int ="),
    "annotation with imports": edited("helper", "def f(x)", f"{TYPED}def f(x: 'Config') -> Any"),
    "module that is not imported": {"other": "B = 2"},
    "import of the stage alone": {"unread": "log = repr"},
    "renamed module": edited("model", "helper", "aide")
    | {"helper": None, "aide": SOURCES["helper"]},
    "moved module": edited(
        "model", "from . import helper\n", "", "LIMIT", "from .sub import helper\nLIMIT"
    )
    | {"helper": None, "sub/__init__": '"""Parts."""', "sub/helper": SOURCES["helper"]},
}
OTHER = {
    "constant": edited("model", "LIMIT = 3", "LIMIT = 4"),
    "default": edited("model", "k=1", "k=2"),
    "stage": {"stage": SOURCES["stage"] + "\nB = 2"},
    "imported module": {"helper": "def f(x): return -x"},
    "import of an import": {"first": "N = 3"},
    "import in a function": {"late": "more = 2"},
    "package": {"__init__": "import random\nrandom.seed(1)"},
    "class that is handed in": edited("handed", "return 0", "return 1"),
    "field's type": edited("model", "width: int", "width: float"),
    "field that is none now": edited("model", "width: int", "width"),
    "annotation that a decorator reads": edited("model", "value: int", "value: str"),
    "imports swapped": edited(
        "model", "import scale", "import shift", "high import shift", "high import scale"
    ),
    "contents swapped": {"first": SOURCES["second"], "second": SOURCES["first"]},
    "library": edited("model", "from math", "from numpy"),
    "member under the same name": edited("model", "import floor", "import ceil as floor"),
    "import for its effect": edited("model", "LIMIT", "import readline\nLIMIT"),
}


@pytest.mark.parametrize("change", SAME)
def test_a_key_outlasts_what_cannot_change_behaviour(key, change):
    assert key(SAME[change]) == key({})


@pytest.mark.parametrize("change", OTHER)
def test_a_key_changes_with_what_may_change_behaviour(key, change):
    assert key(OTHER[change]) != key({})


def test_a_key_outlasts_the_move_of_a_module_that_the_stage_names(key):
    moved = edited("stage", "lab.model", "lab.net") | {"model": None, "net": SOURCES["model"]}
    assert key(moved, "lab.net") == key({})


@pytest.mark.parametrize("name", ["lab.modle", "lab.modles.net", "lab.helper.f", "lba"])
def test_a_wrong_name_is_refused(key, name):
    with pytest.raises(ImportError):
        key({}, name)


def test_registering_a_model_changes_no_key(key, tmp_path, monkeypatch):
    using = {"helper": "from winnowrec.models.recommenders.registry import model_type as f"}
    before, longer = key(using), tmp_path / "registry.py"
    longer.write_text(Path(registry.__file__).read_text() + "BUILT_IN['new'] = 'new:New'")
    monkeypatch.setattr(registry.__spec__, "origin", str(longer))
    assert key(using) == before


def calls_of_code_digest():
    """Each with its module, and the function that it is in."""
    root = Path(cache.__file__).parents[1]
    for path in sorted(root.rglob("*.py")):
        if "code_digest(" in (source := path.read_text()):
            module = ".".join(["winnowrec.assets", *path.relative_to(root).with_suffix("").parts])
            for function in ast.walk(ast.parse(source)):
                for call in ast.walk(function) if isinstance(function, ast.FunctionDef) else ():
                    if isinstance(call, ast.Call) and ast.unparse(call.func) == "code_digest":
                        yield import_module(module), function.name, ast.unparse(call)


def test_every_stage_names_modules_that_exist():
    arguments = {
        modalities: modalities.MODALITIES,
        ingestion: ingestion._MODULES,
        recipe: registry.registered(),
    }
    calls = list(calls_of_code_digest())
    assert len(calls) > 12
    for module, function, call in calls:
        if function != "code":  # in the midst of a stage's work, so the call alone is made
            local = {"module": f"{modalities.EXTRACTORS}.text", "name": "ablation"}
            assert eval(call, vars(module) | local)
        elif module in arguments:
            assert all(map(module.code, arguments[module]))
        else:
            assert module.code()


def test_what_is_kept_beside_the_bytecode_follows_any_change_of_a_file(tmp_path):
    for package in digests._PACKAGES:
        skipped = shutil.ignore_patterns("data", "__pycache__")
        shutil.copytree(digests._ROOT / package, tmp_path / "winnowrec" / package, ignore=skipped)
    program = "from winnowrec.assets.cache.code_digest import *\n"
    program += "print(code_digest('winnowrec.models.errors', 'winnowrec.models.graphs'))"

    def found():
        return subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)

    own = code_digest("winnowrec.models.errors", "winnowrec.models.graphs")
    assert found().strip() == found().strip() == own
    assert list(tmp_path.glob("winnowrec/assets/cache/__pycache__/code_digest.*.json"))
    with (tmp_path / "winnowrec/models/sparse.py").open("a") as file:
        file.write("B = 2\n")
    assert found().strip() != own
