"""No two modules import each other, however indirectly, even inside a function or for a type."""

import ast
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

import polgp


def import_graph(package):
    names = {
        ".".join(path.relative_to(package.parent).with_suffix("").parts): path
        for path in package.rglob("*.py")
    }
    modules = {name.removesuffix(".__init__"): path for name, path in names.items()}

    def imported(node):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, "write imports in full"
            members = (f"{node.module}.{alias.name}" for alias in node.names)
            return [member if member in modules else node.module for member in members]
        return [alias.name for alias in node.names] if isinstance(node, ast.Import) else []

    return {
        name: {m for node in ast.walk(ast.parse(path.read_bytes())) for m in imported(node)}
        for name, path in modules.items()
    }


def test_no_import_cycle():
    graph = import_graph(Path(polgp.__file__).parent)
    assert "polgp.results" in graph["polgp.api"]
    TopologicalSorter(graph).prepare()


def test_a_hidden_cycle_would_be_found(tmp_path):
    (package := tmp_path / "pkg").mkdir()
    (package / "a.py").write_text("from pkg import b")
    (package / "b.py").write_text("def late():\n    import pkg.c")
    (package / "c.py").write_text("if False:\n    from pkg.a import name")
    with pytest.raises(CycleError):
        TopologicalSorter(import_graph(package)).prepare()
