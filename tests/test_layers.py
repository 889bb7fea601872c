"""Each Python package imports only those below it, and no imports form a circle."""

import ast
import graphlib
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
