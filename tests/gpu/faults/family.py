"""y = w @ x from lanes that each have one planted fault, and a right twin with planted=off.

The check is as loose as a public harness's, so it is the harness that must catch them.
"""

from functools import cache

import torch

from mkbench import Call, Family, Lane, Launch, Out, Scratch, close

SLICES = 4


def inputs(n, k, magnitude=1.0):
    return dict(w=torch.rand(n, k), x=torch.rand(k) * magnitude)


def launch(kernel, planted, w, x, *more, slices=1, **options):
    args = (w, x, Out("y", len(w), torch.float32), w.shape[1], *more)
    defines = dict(PLANTED=planted)
    return Launch("faults.cu", kernel, (len(w), slices), 256, args, defines=defines, **options)


def plain(kernel, **options):
    return lambda gpu, w, x, *, planted=False: [launch(kernel, planted, w, x, **options)]


def split_k(kernel):
    def lane(gpu, w, x, *, planted=False):
        partials = Scratch("partials", (len(w), SLICES), torch.float32)
        tickets = Scratch("tickets", len(w), torch.int32)
        return [launch(kernel, planted, w, x, partials, tickets, slices=SLICES)]

    return lane


def accumulator_not_rearmed(gpu, w, x, *, planted=False):
    return [launch("accumulator_not_rearmed", planted, w, x, Scratch("sums", len(w), w.dtype))]


def second_step_reads_early(gpu, w, x, *, planted=False):
    copy = Scratch("copy", x.shape, x.dtype)
    first = Launch("faults.cu", "copy_x", 1, 256, (x, copy, len(x)), defines=dict(PLANTED=planted))
    return [first, launch("reads_before_the_wait", planted, w, copy, pdl=True)]


def python_numbers(gpu, w, x, *, planted=False):
    """The twin's 2.0 must arrive as a float. The other is a fraction for an int."""
    return [launch("scaled", False, w, x, 2.0, 2.5 if planted else 2)]


@cache
def other_stream():
    return torch.cuda.Stream()


def on_another_stream(*, waits_first):
    """Right, as long as a wait for the whole device follows each launch."""

    def lane(gpu, w, x, *, planted=False):
        def multiply(w, x, terms, y):
            ours, other = torch.cuda.current_stream(), other_stream()
            if waits_first or not planted or not torch.cuda.is_current_stream_capturing():
                other.wait_stream(ours)
            with torch.cuda.stream(other):
                torch.sum(torch.mul(w, x, out=terms), dim=1, out=y)
            if not planted:
                ours.wait_stream(other)

        args = (w, x, Scratch("terms", w.shape, w.dtype), Out("y", len(w), w.dtype))
        return [Call(multiply, args, needs_gpu=True)]

    return lane


def near(got, want, inputs):
    return close(got["y"], want["y"], rtol=1e-2)


def tight(got, want, inputs):
    return close(got["y"], want["y"], rtol=1e-5)


def fixed_tolerance(got, want, inputs):
    return close(got["y"], want["y"], atol=1e-2)


def blind_to_nan(got, want, inputs):
    return "too far" if ((got["y"] - want["y"]).abs() > 1e-2 * want["y"]).any() else None


PLAIN = (
    *("last_tile_skipped", "one_nan", "writes_past_the_end", "padding_times_zero", "dropped_tail"),
    *("f16_staging", "changes_its_input", "race", "uninitialised_shared", "missing_barrier"),
    *("bad_warp_mask", "adds_to_its_output", "illegal_address", "edited_header"),
)
FAMILY = Family(
    shapes=[dict(n=33, k=16384)],
    inputs=inputs,
    reference=lambda w, x: dict(y=w.double() @ x.double()),
    check=near,
    lanes=dict(
        **{name: plain(name) for name in PLAIN},
        **{
            name: plain(name, pdl=True)
            for name in ("reads_before_the_wait", "writes_before_the_wait")
        },
        **{name: split_k(name) for name in ("counter_not_rearmed", "empty_slice")},
        accumulator_not_rearmed=accumulator_not_rearmed,
        second_step_reads_early=second_step_reads_early,
        python_numbers=python_numbers,
        short_partial_sums=Lane(plain("short_partial_sums"), check=tight),
        tolerated_short_sums=plain("short_partial_sums"),
        never_joins=on_another_stream(waits_first=True),
        leaves_the_graph=on_another_stream(waits_first=False),
        fixed_tolerance=Lane(plain("edited_header"), check=fixed_tolerance),
        blind_to_nan=Lane(plain("edited_header"), check=blind_to_nan),
    ),
    hot=("x",),
)
