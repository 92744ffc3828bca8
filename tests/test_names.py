"""A search for a class's name must lead to one place."""

import ast
from collections import defaultdict
from pathlib import Path

PROJECT = Path(__file__).parents[1]


def test_no_two_classes_share_a_name():
    places = defaultdict(list)
    for package in ("edge", "trainer", "export"):
        for path in sorted((PROJECT / package).rglob("*.py")):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.ClassDef):
                    places[node.name].append(path.relative_to(PROJECT).as_posix())
    assert {name: paths for name, paths in places.items() if len(paths) > 1} == {}
