"""Each Python package and each folder of the core uses only those below it."""

import ast
import graphlib
import re
from pathlib import Path

ROOT = Path(__file__).parents[1] / "python"
LAYERS = ["_core", "_data", "_streaming", "_results", "_prologue"]


def imports():
    """Of each module, wherever in it they stand."""
    found = {}
    for path in ROOT.rglob("*.py"):
        names = found[".".join(path.relative_to(ROOT).with_suffix("").parts)] = set()
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                names |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
            elif isinstance(node, ast.Import):
                names |= {f"{alias.name}.__init__" for alias in node.names}
    return {module: names & found.keys() for module, names in found.items()}


def height(module):
    part = module.split(".")[1]
    on_top = part in ("sklearn", "plot", "kernels", "__init__")
    return LAYERS.index(part) if part in LAYERS else len(LAYERS) + on_top


def test_imports_point_downwards():
    graph = imports()
    assert "lmfast._prologue" in graph["lmfast._linear"]
    graphlib.TopologicalSorter(graph).prepare()
    assert not [(a, b) for a, names in graph.items() for b in names if height(b) > height(a)]


def test_folders_of_the_core_include_only_those_listed_before_them():
    core, docs = ROOT.parent / "cpp/lmfast", ROOT.parent / "docs/architecture.md"
    order = re.findall(r"^\| `([a-z]+)/` \|", docs.read_text(encoding="utf-8"), re.MULTILINE)
    assert {folder.name for folder in core.iterdir()} <= set(order)
    for path in core.rglob("*.?pp"):
        included = re.findall(r'#include "lmfast/(\w+)/', path.read_text(encoding="utf-8"))
        assert set(included) <= set(order[: order.index(path.parent.name) + 1]), path


def test_no_test_imports_another():
    for path in Path(__file__).parent.rglob("*.py"):
        assert not re.search(r"^\s*(from|import) test_", path.read_text("utf-8"), re.MULTILINE), (
            path
        )
