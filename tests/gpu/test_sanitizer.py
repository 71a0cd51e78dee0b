import json
import shutil
import subprocess
import sys

import pytest

from mkbench.paths import KERNELS
from tests.support import FAMILIES, ROOT, environment

# Between them: both folds, k-warps, a ring that wraps, x in chunks, ragged m and n, and a v1 whose
# blocks take several units.
CELLS = [
    [dict(m=m, n=n, k=k), lane, knobs]
    for m, n, k, lane, knobs in [
        (8, 1024, 1024, "v2", {}),
        (8, 512, 4096, "v2", dict(ksr=2, tile=256)),
        (17, 129, 640, "v2", dict(ksr=3)),
        (32, 127, 4096, "v2", dict(ksr=1, tile=48)),
        (7, 129, 640, "v2", dict(ksr=5, fold="global")),
        (8, 1024, 1024, "v1", {}),
        (8, 512, 4096, "v1", dict(ksr=2, tile=256)),
        (32, 127, 4096, "v1", dict(ksr=1, tile=48)),
        (7, 1001, 1024, "v1", dict(ksr=3, tile=16)),
    ]
]


def sanitize(tool, folder, cells, kernels):
    if not shutil.which("compute-sanitizer"):
        pytest.skip("needs compute-sanitizer on the PATH")
    command = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "9"]
    command += ["--kernel-name", f"kns={kernels}", "--report-api-errors", "no"]
    command += [sys.executable, "-m", "tests.gpu.rig", str(folder), json.dumps(cells)]
    # Without torch's cache, each buffer is an allocation of its own.
    variables = environment(PYTORCH_NO_CUDA_MEMORY_CACHING="1")
    return subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("tool", "clean"),
    [("memcheck", "ERROR SUMMARY: 0 errors"), ("racecheck", "(0 errors, 0 warnings)")],
)
def test_both_lanes_are_clean(tool, clean):
    done = sanitize(tool, KERNELS / "w4a8", CELLS, "w4a8")
    assert done.returncode == 0, done.stdout[:4000] + done.stderr[-2000:]
    assert clean in done.stdout
    assert done.stdout.count("checked") == len(CELLS)


@pytest.mark.parametrize(
    ("tool", "lane", "knobs", "finding"),
    [
        ("memcheck", "scale", dict(offset=1), "Invalid __global__ write"),
        ("racecheck", "racy", {}, "Race reported"),
    ],
)
def test_the_same_set_up_finds_a_planted_fault(tool, lane, knobs, finding):
    done = sanitize(tool, FAMILIES / "planted", [[dict(n=64), lane, knobs]], lane)
    assert finding in done.stdout
