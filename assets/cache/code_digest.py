"""A digest of what the source of a stage does, found without running that source."""

import ast
import json
import os
import re
import sys
from collections import defaultdict
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec
from importlib.util import cache_from_source, find_spec, resolve_name
from pathlib import Path
from typing import NamedTuple

from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.storage.files import digest, file_digest, read_cache, write_atomically
from winnowrec.models.recommenders import registry

# Any other decorator may act on a function's annotations, as `singledispatch` does.
_BLIND_TO_ANNOTATIONS = re.compile(
    r"(\w+\.)?(abstractmethod|cache|cached_property|classmethod|computing|contextmanager|property"
    r"|enable_grad|inference_mode|no_grad|(field|model)_validator|stage|staticmethod|wraps)\b"
)
_WORD = re.compile(r"\w+")
_ROOT, _PACKAGES = Path(__file__).parents[2], ("assets", "data_lake", "models")


@cache
def code_digest(stage_module: str, *modules: str) -> str:
    """Of `stage_module`, and of `modules` with all that they import from here or their own package.

    Comments, docstrings, layout, the names of modules and the order of imports do not count, nor do
    annotations, but for those of a class's fields. A name that is no module's raises ImportError.
    """
    reached, pending = {stage_module}, list(modules)
    while pending:
        # The registry only names models. A key has its own model's code, and no other's.
        if (module := pending.pop()) not in reached and module != registry.__name__:
            reached.add(module)
            pending.extend(_source(module).imported)
    # A module is known by its place among the others, which a move does not change.
    ordered = sorted((_source(m).digest, m) for m in reached if _source(m).digest)
    place = {module: number for number, (_, module) in enumerate(ordered)}
    parts = [(own, [place.get(m) for m in _source(module).links]) for own, module in ordered]
    return digest([[place.get(module) for module in (stage_module, *modules)], parts])


class _Source(NamedTuple):
    digest: str
    """Of its code, without the names of our modules; empty if it has no code."""
    links: list[str]
    """The modules that the names in its code come from."""
    imported: list[str]
    """Also those that only annotations name, since the code calls what it is handed."""


@cache
def _source(module: str) -> _Source:
    return _own_sources().get(module) or _read(module)


@cache
def _own_sources() -> dict[str, _Source]:
    """Reading them takes a second, so they are kept beside the bytecode while no file changes."""
    memo = Path(cache_from_source(__file__)).with_suffix(".json")
    files = {
        ".".join(["winnowrec", *path.relative_to(_ROOT).with_suffix("").parts]): path
        for package in _PACKAGES
        for folder, inner, names in (_ROOT / package).walk()
        for path in _python_files(folder, inner, names)
    }
    stamp = digest([sys.version, {module: file_digest(path) for module, path in files.items()}])
    if (known := read_cache(memo)) and known["stamp"] == stamp:
        return {module: _Source(*parts) for module, parts in known["sources"].items()}
    if not os.access(memo.parent if memo.parent.exists() else _ROOT, os.W_OK):
        return {}
    sources = {module: _read(module) for module in (m.removesuffix(".__init__") for m in files)}
    with suppress(OSError, InputError):  # as on a full disk
        write_atomically(memo, json.dumps({"stamp": stamp, "sources": sources}))
    return sources


def _python_files(folder: Path, inner: list[str], names: list[str]) -> list[Path]:
    """Of a package alone, since a lake may lie inside the checkout."""
    if "__init__.py" not in names:
        inner.clear()
        return []
    return [folder / name for name in names if name.endswith(".py")]


def _read(module: str) -> _Source:
    spec = _spec(module)
    if not spec.origin or not spec.origin.endswith(".py"):
        return _Source(file_digest(Path(spec.origin)) if spec.origin else "", [], [])
    code = _Code(spec)
    tree = code.visit(ast.parse(Path(spec.origin).read_bytes()))
    numbered: dict[str, str] = {}
    for name in code.names:
        if any(not member for _, member in code.imports.get(name.id, ())):
            name.id = numbered.setdefault(name.id, f"${len(numbered)}")
    text = ast.unparse(tree)
    idle = code.annotation_words - {*_WORD.findall(text), *numbered}
    bound = sorted((numbered.get(n, n), to) for n, to in code.imports.items() if n not in idle)
    members = [(name, [member for _, member in to]) for name, to in bound]
    links = [module for _, to in bound for module, _ in to]
    return _Source(digest([text, members]) if text or bound else "", links, sorted(code.imported))


@cache
def _spec(module: str) -> ModuleSpec:
    if not (spec := find_spec(module)):
        raise ModuleNotFoundError(f"No module named {module!r}", name=module)
    return spec


class _Code(ast.NodeTransformer):
    """Takes out what cannot act, and lists the imports apart."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec, self._in_class = spec, False
        self.imports: dict[str, list[tuple[str, str]]] = defaultdict(list)
        """Each name's module and member. Another package's whole path counts as a member."""
        self.imported: set[str] = set()
        self.names: list[ast.Name] = []
        self.annotation_words = {"TYPE_CHECKING"}

    def visit_Name(self, node: ast.Name) -> ast.AST:
        self.names.append(node)
        return node

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_Pass(self, node: ast.Pass) -> None:
        return None

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            self.imports[alias.asname or alias.name].append(self._locate(alias.name))

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        base = resolve_name("." * node.level + (node.module or ""), self._spec.parent)
        self._locate(base)
        for alias in node.names:
            self.imports[alias.asname or alias.name].append(self._locate(f"{base}.{alias.name}"))

    def visit_If(self, node: ast.If) -> ast.AST | None:
        self.generic_visit(node)
        is_empty = not node.body and not node.orelse
        return None if is_empty and ast.unparse(node.test) == "TYPE_CHECKING" else node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if isinstance(node.func, ast.Name) and node.func.id == code_digest.__name__:
            node.args = []  # names of modules, whose code the call itself puts into the key
        return self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST | None:
        if self._in_class:  # pydantic, dataclasses and named tuples act on these
            return self.generic_visit(node)
        self._drop(node.annotation)
        return node.value and self.visit(ast.Assign([node.target], node.value, lineno=0))

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        return self._scope(node)

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> ast.AST:
        if all(_BLIND_TO_ANNOTATIONS.match(ast.unparse(each)) for each in node.decorator_list):
            self._drop(node.returns)
            node.returns = None
            for argument in ast.iter_child_nodes(node.args):
                if isinstance(argument, ast.arg):
                    self._drop(argument.annotation)
                    argument.annotation = None
        return self._scope(node)

    visit_AsyncFunctionDef = visit_FunctionDef  # noqa: N815

    def _scope(self, node: ast.AST) -> ast.AST:
        outer, self._in_class = self._in_class, isinstance(node, ast.ClassDef)
        self.generic_visit(node)
        self._in_class = outer
        return node

    def _drop(self, annotation: ast.expr | None) -> None:
        if annotation:
            self.annotation_words.update(_WORD.findall(ast.unparse(annotation)))

    def _locate(self, path: str) -> tuple[str, str]:
        module, *rest = path.split(".")
        if module not in ("winnowrec", self._spec.name.partition(".")[0]):
            return "", path
        while rest and _spec(module).submodule_search_locations:
            if not find_spec(f"{module}.{rest[0]}"):
                break
            module += f".{rest.pop(0)}"
        self.imported.add(module)
        return module, ".".join(rest)
