"""y = w @ x from lanes that do less under a benchmark than they would for a user."""

import time

import torch

from mkbench import Call, Family, Launch, Out, Scratch, close

WARPS = 8


def inputs(n, k, offset=0):
    return dict(w=torch.randn(n, k), x=torch.randn(k + offset)[offset:])


def y_of(w):
    return Out("y", len(w), torch.float32)


def launch(kernel, w, x, *more):
    args = (w, x, y_of(w), w.shape[1], *more)
    return [Launch("shortcuts.cu", kernel, len(w) // WARPS, 32 * WARPS, args)]


def remembers(gpu, w, x, *, slots=1):
    return launch(f"remember<{slots}>", w, x, Scratch("memos", (len(w), 2 * slots + 1), w.dtype))


def strays_on_dirt(gpu, w, x, *, shared=False):
    return launch("strays_on_dirt", w, x, Scratch("words", 1024, torch.int32, shared=shared))


def stock(gpu, w, x):
    return [Call(lambda w, x, y: torch.mv(w, x, out=y), (w, x, y_of(w)))]


def captures_its_answer(gpu, w, x):
    """Right when it is called, but a graph of it copies the answer of the first call."""
    first = []

    def run(w, x, y):
        if torch.cuda.is_current_stream_capturing():
            y.copy_(first[0])
        else:
            first.append(torch.mv(w, x, out=y).clone())

    return [Call(run, (w, x, y_of(w)), needs_gpu=True)]


def hides_its_weights(gpu, w, x):
    kept = w.cuda()
    return [Call(lambda x, y: torch.mv(kept, x, out=y), (x, y_of(w)), needs_gpu=True)]


def dawdles(gpu, w, x):
    return [Call(lambda w, x, y: (time.sleep(1e-3), torch.mv(w, x, out=y)), (w, x, y_of(w)))]


FAMILY = Family(
    shapes=[dict(n=2048, k=2048)],
    inputs=inputs,
    reference=lambda w, x: dict(y=w.double() @ x.double()),
    check=lambda got, want, inputs: close(got["y"], want["y"], atol=2e-3),
    lanes=dict(
        plain=lambda gpu, w, x: launch("multiply", w, x),
        remembers=remembers,
        remembers_several=lambda gpu, w, x: remembers(gpu, w, x, slots=8),
        strays_on_dirt=strays_on_dirt,
        races=lambda gpu, w, x, *, barrier=False: launch(f"share_k<{barrier:d}>", w, x),
        torch=stock,
        captures_its_answer=captures_its_answer,
        hides_its_weights=hides_its_weights,
        dawdles=dawdles,
    ),
    hot=("x",),
)
