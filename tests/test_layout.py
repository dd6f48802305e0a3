"""Each folder of the package imports only those above it."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import tfrec

ROOT = Path(tfrec.__file__).parent
LAYOUT = ["config", "features", "data", "layers", "models", "index", "funnel", "export", "online", "pipeline", "cli"]
WITHOUT_TENSORFLOW = LAYOUT[:3]
TENSORFLOW = {"tensorflow", "tf_keras", "keras", "tensorflow_recommenders", "tensorflow_serving", "scann"}


def module_name(path):
    return ".".join(path.relative_to(ROOT.parent).with_suffix("").parts)


def imports(folder):
    """(file, the parts of an imported name), wherever in the file the import stands."""
    for path in sorted((ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((path.name, alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                package = module_name(path).split(".")[: -node.level] if node.level else []
                module = node.module.split(".") if node.module else []
                yield from ((path.name, [*package, *module, alias.name]) for alias in node.names)


def test_every_folder_has_a_place_in_the_layout():
    assert {path.parent.name for path in ROOT.glob("*/__init__.py")} == set(LAYOUT)


@pytest.mark.parametrize("folder", LAYOUT[:-1])
def test_a_folder_imports_only_those_above_it(folder):
    below = [["tfrec", name] for name in LAYOUT[LAYOUT.index(folder) + 1 :]]
    assert [(file, name) for file, name in imports(folder) if name[:2] in below] == []


@pytest.mark.parametrize("folder", WITHOUT_TENSORFLOW)
def test_the_top_folders_never_name_tensorflow(folder):
    assert [(file, name) for file, name in imports(folder) if name[0] in TENSORFLOW] == []


def test_importing_the_top_folders_does_not_load_tensorflow():
    modules = [module_name(path) for folder in WITHOUT_TENSORFLOW for path in (ROOT / folder).rglob("*.py")]
    script = f"import sys, {', '.join(name.removesuffix('.__init__') for name in modules)}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "tfrec.data.prepared" in loaded
    assert not TENSORFLOW & set(loaded)
