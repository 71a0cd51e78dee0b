"""Small traces, made for the tests."""

import gzip
import json

from mkbench.trace.analysis import Question, analyse


def kernel(name, ts, dur, stream=7, **args):
    args = dict(device=0, stream=stream) | args
    return dict(ph="X", cat="kernel", name=name, pid=0, tid=stream, ts=ts, dur=dur, args=args)


def marker(number, ts, dur, cat="user_annotation", pid=99):
    return dict(ph="X", cat=cat, name=f"ProfilerStep#{number}", pid=pid, tid=99, ts=ts, dur=dur)


def launch(correlation, ts):
    args = dict(correlation=correlation)
    return dict(ph="X", cat="cuda_runtime", name="cudaLaunchKernel", ts=ts, dur=1, args=args)


def in_a_row(names):
    return [kernel(name, 10 * index, 5) for index, name in enumerate(names)]


def decode_steps(count=6, gemm="gemm", slow=135):
    """The second GEMM of each step is stuck beside an expert that starts long before it."""
    shape = {"grid": [32, 2, 1], "registers per thread": 96, "shared memory": 4096}
    return [
        event
        for t in range(0, 1000 * count, 1000)
        for event in (
            kernel("embed", t, 4),
            kernel(gemm, t + 5, 18, **shape),
            kernel("expert", t + 10, 200, stream=21),
            kernel("attention", t + 25, 60),
            kernel(gemm, t + 88, slow, **shape),
            kernel("collect", t + 230, 9, stream=21),
        )
    ]


def write(folder, content, name="trace.json"):
    """`content` is a list of events, or the file's bytes."""
    data = content if isinstance(content, bytes) else json.dumps({"traceEvents": content}).encode()
    (folder / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    return folder / name


def look(folder, content, **question):
    return analyse(write(folder, content), Question(**question))
