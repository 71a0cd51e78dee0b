"""The rules on who imports what."""

import ast
import subprocess
import sys

import pytest

from tests.support import KSR_RECORD, ROOT, environment

# No package imports one that comes after it.
ORDER = ["errors", "paths", "files", "spec", "bound", "formats", "peers", "record", "judge", "pins"]
ORDER += ["runtime", "device", "engine", "supervisor", "trace", "report", "nightly", "problems"]
ORDER += ["export", "ops", "api", "cli"]
ONLY_IN = {"cupy": ["runtime"], "cuda": ["runtime", "device"], "pynvml": ["device"]}
ONLY_IN |= {"rich": ["report"], "click": ["cli"]}
SOURCES = [path for path in (ROOT / "mkbench").rglob("*.py") if path.parent.name != "mkbench"]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_data_goes_one_way_and_each_library_has_one_home():
    families = [path.parent.name for path in (ROOT / "kernels").glob("*/family.py")]
    assert SOURCES and families
    families = [f'"{name}"' if name == "decode" else name for name in families]  # a common word
    for path in SOURCES:
        package = path.relative_to(ROOT / "mkbench").parts[0]
        named = [name for name in families if name in path.read_text().lower()]
        assert package == "ops" or not named, path
        for top, *rest in imports(path):
            assert top != "kernels" and package in ONLY_IN.get(top, [package]), (path, top)
            if top == "mkbench" and rest and rest[0] in ORDER:
                assert ORDER.index(rest[0]) <= ORDER.index(package), (path, rest)


@pytest.mark.parametrize(
    ("args", "also_absent"),
    [
        (["--help"], {"rich", "yaml", "numpy"}),
        (["show", str(KSR_RECORD)], set()),
        (["trace", "trace.json"], set()),
        (["sweep", "w4a8", "--shape", "8:64:256", "--device", "cpu"], set()),
    ],
)
def test_the_parent_process_never_imports_torch_or_cuda(tmp_path, args, also_absent):
    (tmp_path / "trace.json").write_text('[{"cat": "kernel", "ts": 0, "dur": 1, "tid": 7}]')
    command = [sys.executable, "-X", "importtime", "-m", "mkbench", *args]
    done = subprocess.run(command, cwd=tmp_path, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"torch", "cupy", "cuda", *also_absent}
