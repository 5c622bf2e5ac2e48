"""The floor plan: imports go only downwards, in Python and Cython alike."""

import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
# Bottom first. The rooms of one floor may use those to their left.
FLOORS = [
    ["simd", "platform"],
    ["kernels"],
    ["core"],
    ["cpu"],
    ["planner"],
    ["api"],
    ["check", "io", "models", "opencl"],
    ["__init__", "cli", "__main__"],
]
ROOMS = [room for floor in FLOORS for room in floor]
TOP = ("__init__",)
SOURCES = {
    path: path.relative_to(top).with_suffix("").parts
    for top in (ROOT / "quant", ROOT / "pyx/quant")
    for path in top.rglob("*")
    if path.suffix in (".py", ".pyi", ".pyx", ".pxd", ".pxi")
}
MODULES = {parts[: -1 if parts[1:] == TOP else None] for parts in SOURCES.values()}


def imports(path):
    """The modules of ours that a file imports, cimports, includes, or names for importlib."""
    text = path.read_text()
    named = re.findall(r"(?:^ *c?import |import_module\(f?\")(quant\b[\w.]*)", text, re.M)
    for module, names in re.findall(r"^ *from (quant\b[\w.]*) c?import (\([^)]*|.*)", text, re.M):
        named += [f"{module}.{name}" for name in re.findall(r"[\w*]+", names.partition("#")[0])]
    found = {
        (*SOURCES[path][:-1], name) for name in re.findall(r'^include "(.*)\.pxi"', text, re.M)
    }
    for name in named:
        parts = tuple(name.split(".")[1:])
        prefixes = [parts[:end] for end in range(len(parts), 0, -1)]
        is_room = parts[:1] and parts[0] in ROOMS
        found.add(next(filter(MODULES.__contains__, prefixes), parts[:1] if is_room else TOP))
    assert not re.search(r"^ *from \.|^include .*/", text, re.M), "it hides where a name is from"
    return found


@pytest.mark.parametrize("room", ROOMS)
def test_imports_go_downwards(room):
    allowed = ROOMS[: ROOMS.index(room) + 1]
    own = [path for path, parts in SOURCES.items() if parts[0] == room]
    assert own
    assert [(path, to) for path in own for to in imports(path) if to[0] not in allowed] == []


def test_every_file_is_in_a_room():
    assert {parts[0] for parts in SOURCES.values()} == set(ROOMS)


def test_no_modules_import_each_other():
    order = graphlib.TopologicalSorter()
    for path, parts in SOURCES.items():
        module = parts[:-1] if parts[1:] == TOP else parts
        order.add(module, *imports(path) - {module})
    assert set(order.static_order()) >= MODULES


def test_only_the_top_names_a_device_library():
    naming = {parts[0] for path, parts in SOURCES.items() if "opencl" in path.read_text().lower()}
    assert naming == {"opencl", "__init__"}
