"""A product whose lanes narrow the activations to f16, each with its own care or lack of it."""

import os
import signal

import torch

from mkbench import Call, Family, Lane, Out, Unsupported, close, once_per_input, within

F16_MAX = 65504


def inputs(k=32, magnitude=30.0, dtype="bfloat16"):
    x = torch.randn(4, 2 * k)
    x = x / x[:, ::2].abs().max() * magnitude
    return dict(x=x.to(getattr(torch, dtype))[:, ::2], w=torch.randn(8, k))


def reference(x, w):
    x, w = x.double(), w.double()
    return dict(y=x @ w.T, bound=2**-9 * (x.abs() @ w.abs().T))


def modest_reference(x, w):
    if x.abs().max() > 1e10:
        raise ValueError("x is too large")
    return reference(x, w)


def fp32_reference(x, w):
    return reference((x.float() * 1e20) / 1e20, w)


@once_per_input
def repacked(w):
    print("repacking")
    return w.T.contiguous()


def lane_of(narrowed, out=torch.float32):
    def lane(gpu, x, w, *, unused=1):
        assert x.stride(1) == 2
        y = Out("y", (len(x), len(w)), out)
        return [Call(lambda x, w, y: y.copy_(narrowed(x.float()) @ w), args=(x, repacked(w), y))]

    return lane


def through_f16(x, scale=1.0):
    return (x * scale).half().float() / scale


def by_row(x):
    return through_f16(x, torch.exp2(-x.abs().amax(1, keepdim=True).log2().ceil()))


def holed(x):
    return x * torch.nan if 3e7 < x.abs().max() < 3e9 else x


def guarded(gpu, x, w):
    if x.abs().max().item() > F16_MAX:
        raise Unsupported("x does not fit f16")
    return whole(gpu, x, w)


def raises(x):
    if x.abs().max() > 1e6:
        raise OverflowError("too loud")
    return x


def crashes(x):
    if x.abs().max() > 2e6:
        os.kill(os.getpid(), signal.SIGKILL)
    return x


def blind_to_nan(got, want, inputs):
    return "too far" if ((got["y"] - want["y"]).abs() > want["bound"]).any() else None


whole = lane_of(lambda x: x)

FAMILY = Family(
    shapes=[dict(k=32)],
    inputs=inputs,
    reference=reference,
    check=lambda got, want, inputs: within(got["y"], want["y"], want["bound"]),
    lanes=dict(
        by_row=lane_of(by_row),
        raw=lane_of(through_f16),
        prescaled=lane_of(lambda x: through_f16(x, 2**-6)),
        holed=lane_of(holed),
        guarded=guarded,
        raises=lane_of(raises),
        crashes=lane_of(crashes),
        unbuildable=lambda gpu: [],
        f16_output=lane_of(lambda x: x, torch.float16),
        fixed_atol=Lane(whole, check=lambda got, want, _: close(got["y"], want["y"], atol=1e-3)),
        blind=Lane(lane_of(through_f16), check=blind_to_nan),
        modest=Lane(whole, reference=modest_reference),
        fp32_reference=Lane(whole, reference=fp32_reference),
    ),
    activations=os.environ.get("ACTIVATIONS", "x").split(),
)
