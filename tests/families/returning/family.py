"""The sorted values of x and their places, from calls that allocate their own results."""

import torch

from mkbench import Call, Family, Out, close


def lane(function, also=lambda y: ()):
    def steps(gpu, x):
        y, order = Out("y", x.shape, x.dtype), Out("order", x.shape, torch.int64)
        return [Call(function(), args=(x, *also(y)), returns=(y, order))]

    return steps


def remembering():
    results = []

    def sort_once(x):
        results.append(results[0] if results else torch.sort(x))
        return results[-1]

    return sort_once


def check(got, want, inputs):
    placed = inputs["x"][got["order"].clamp(0, len(inputs["x"]) - 1)]
    return close(got["y"], want["y"]) or close(placed, want["y"])


FAMILY = Family(
    shapes=[dict(n=300)],
    inputs=lambda n: dict(x=torch.randn(n)),
    reference=lambda x: dict(y=x.sort().values),
    check=check,
    lanes=dict(
        right=lane(lambda: torch.sort),
        inferring=lane(lambda: torch.inference_mode()(lambda x: torch.sort(x))),
        remembers=lane(remembering),
        backwards=lane(lambda: lambda x: x.sort(descending=True)),
        too_few=lane(lambda: lambda x: x.sort().values),
        no_tensor=lane(lambda: lambda x: (None, None)),
        too_wide=lane(lambda: lambda x: x.double().sort()),
        a_view=lane(lambda: lambda x: (x[:], x.argsort())),
        twice=lane(lambda: lambda x, y: x.sort(), also=lambda y: (y,)),
    ),
)
