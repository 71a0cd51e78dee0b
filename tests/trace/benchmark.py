"""Time the real command on made-up decode traces: python -m tests.trace.benchmark

Each kernel has the fields that torch.profiler writes, and a launch event of its own. Run it on an
idle machine. It exits 1 if a million kernels take over 30 s, 1 GB, or 12 times the time of a tenth.
"""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.support import MKBENCH, environment

STEP_KERNELS = 500
_NAME = "void at::native::vectorized_elementwise_kernel<4, at::native::Functor%d<float> >(int)"
_EVENTS = (
    '{"ph": "X", "cat": "cuda_runtime", "name": "cudaLaunchKernel", "pid": 41, "tid": 41, '
    '"ts": %(us)d.125, "dur": 3.5, "args": {"cbid": 211, "correlation": %(id)d}},\n'
    '{"ph": "X", "cat": "kernel", "name": "%(name)s", "pid": 0, "tid": %(stream)d, '
    '"ts": %(us)d.982, "dur": %(dur)d.512, "args": {"queued": 0, "device": 0, "context": 1, '
    '"stream": %(stream)d, "correlation": %(id)d, "registers per thread": 37, '
    '"shared memory": 128, "blocks per SM": 0.484848, "warps per SM": 15.515152, '
    '"grid": [64, 1, 1], "block": [1024, 1, 1], "est. achieved occupancy %%": 24}},\n'
)


@dataclass(frozen=True)
class Cost:
    file_mb: float
    cpu_seconds: float  # which other work on the machine disturbs less than the wall clock
    peak_mb: float
    found: dict


def write_trace(path, kernels):
    """One kernel outlasts all the others, which is the worst case for a search of overlaps."""
    epoch = 1_712_867_402_000_000
    with path.open("w") as file:
        file.write('{"traceEvents": [\n')
        for index in range(kernels):
            place = index % STEP_KERNELS
            stream, dur = (20 + place % 3, 30) if place % 10 == 9 else (7, 2 + index % 5)
            name = _NAME % (place and 1 + place % 40)
            if index == kernels - 1:
                name, stream, dur, index = "ncclKernel", 99, 5 * kernels, 1
            values = dict(us=epoch + 5 * index, id=index + 1, name=name, stream=stream, dur=dur)
            file.write(_EVENTS % values)
        file.write('{"ph": "i", "name": "end"}]}')


def cost(kernels):
    with tempfile.TemporaryDirectory() as folder:
        write_trace(path := Path(folder, "trace.json"), kernels)
        command = [*MKBENCH, "trace", str(path), "--kernel", "", "--json"]
        with subprocess.Popen(command, env=environment(), stdout=subprocess.PIPE) as process:
            found = json.load(process.stdout)
            usage = os.wait4(process.pid, 0)[2]
        seconds = usage.ru_utime + usage.ru_stime
        return Cost(path.stat().st_size / 1e6, seconds, usage.ru_maxrss * 1024 / 1e6, found)


def main():
    costs = {count: cost(count) for count in (10_000, 100_000, 1_000_000)}
    for count, each in costs.items():
        size = f"{count:>9,} kernels, {each.file_mb:4.0f} MB of JSON"
        print(f"{size}: {each.cpu_seconds:5.1f} s, {each.peak_mb:4.0f} MB of memory")
    tenth, whole = costs[100_000], costs[1_000_000]
    if whole.cpu_seconds > min(30, 12 * tenth.cpu_seconds) or whole.peak_mb > 1000:
        sys.exit("a million kernels cost more than they should")


if __name__ == "__main__":
    main()
