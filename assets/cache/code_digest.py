"""A digest of the source that decides a stage's result, found without running that source."""

import ast
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec, resolve_name
from pathlib import Path

from winnowrec.data_lake.storage.files import digest


@cache
def code_digest(stage_module: str, *modules: str) -> str:
    """Of `stage_module`, and of `modules` with all that they import from here or their own package.

    Comments and layout do not count.
    """
    packages = {"winnowrec", *(module.split(".")[0] for module in modules)}
    reached, pending = {stage_module}, list(modules)
    while pending:
        module = pending.pop()
        if module not in reached and module.split(".")[0] in packages:
            reached.add(module)
            pending.extend(_imported(module))
    return digest({module: _syntax_digest(module) for module in reached})


@cache
def _syntax(module: str) -> ast.Module:
    spec = find_spec(module)
    has_source = spec and spec.origin and spec.origin.endswith(".py")
    return ast.parse(Path(str(spec and spec.origin)).read_bytes() if has_source else b"")


@cache
def _syntax_digest(module: str) -> str:
    return digest(ast.dump(_syntax(module)))


@cache
def _imported(module: str) -> frozenset[str]:
    return frozenset(_imports(module))


def _imports(module: str) -> Iterable[str]:
    package = module if _is_package(module) else module.rpartition(".")[0]
    for node in ast.walk(_syntax(module)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield base
            if base.split(".")[0] in ("winnowrec", module.split(".")[0]) and _is_package(base):
                members = (f"{base}.{alias.name}" for alias in node.names)
                yield from (member for member in members if find_spec(member))


def _is_package(module: str) -> bool:
    spec = find_spec(module)
    return spec is not None and spec.submodule_search_locations is not None
