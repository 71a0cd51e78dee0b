"""Row sums from `Call` lanes, with checks that are too loose and faults that these let through."""

import torch

from mkbench import Call, Family, Lane, Out, close


def inputs(rows=32, k=16384, magnitude=1.0):
    x = torch.rand(rows, k) * magnitude
    return dict(x=x, scale=1.0, twin=x.clone())


def lane_of(summed):
    def lane(gpu, x, scale):
        y = Out("y", len(x), torch.float32)
        return [Call(lambda x, y: y.copy_(summed(x) * scale), args=(x, y))]

    return lane


def shares(end):
    """The tail reaches its own outputs even where the sum drops it."""

    def run(x, y):
        torch.div(x, x[:, :end].sum(1, keepdim=True), out=y)

    return lambda gpu, x: [Call(run, args=(x, Out("y", x.shape, x.dtype)))]


def true_shares(x):
    return dict(y=x.double() / x.double().sum(1, keepdim=True))


def right(x):
    return x.sum(1)


def in_bf16(x):
    return torch.stack([part.sum(1).bfloat16() for part in x.chunk(64, 1)]).float().sum(0)


def padding_times_zero(x):
    return right(x) + 0 * x.as_strided((1,), (1,), x.storage_offset() + x.numel())


def spoils_and_raises(x):
    x.mul_(2)
    raise RuntimeError("too late")


def changes_the_original(gpu, x, scale):
    return lane_of(lambda copy: right(copy) + 0 * x.mul_(2).sum())(gpu, x, scale)


def checked(**tolerance):
    return lambda got, want, inputs: close(got["y"], want["y"], **tolerance)


def blind_to_nan(got, want, inputs):
    return "too far" if (got["y"] - want["y"]).abs().max() > 1e-3 * want["y"].max() else None


def spoils_what_it_checks(got, want, inputs):
    return close(got["y"].sub_(want["y"]), 0 * want["y"], atol=1e-3 * float(want["y"].max()))


FAMILY = Family(
    shapes=[dict(rows=32)],
    inputs=inputs,
    reference=lambda x, scale: dict(y=x.double().sum(1) * scale),
    check=checked(rtol=1e-2),
    adapters=dict(halves=lambda stored: dict(x=stored / 2)),
    lanes=dict(
        spoils_and_raises=lane_of(spoils_and_raises),
        torch=lane_of(right),
        changes_the_original=changes_the_original,
        shares=Lane(shares(None), reference=true_shares),
        shares_drop_a_tail=Lane(shares(-32), reference=true_shares),
        needs_no_twin=Lane(lane_of(right), reference=lambda twin: dict(y=right(twin))),
        drops_a_tail=lane_of(lambda x: right(x[:, :-32])),
        jitters_and_drops_a_tail=Lane(
            lane_of(lambda x: right(x[:, :-32]) * (1 + 1e-5 * torch.rand(()))), deterministic=False
        ),
        drops_a_head=lane_of(lambda x: right(x[:, 32:])),
        all_nan=Lane(lane_of(lambda x: right(x) * torch.nan), check=blind_to_nan),
        nan_reference=Lane(
            lane_of(right), reference=lambda x: dict(y=right(x) * torch.nan), check=blind_to_nan
        ),
        numpy_reference=Lane(lane_of(right), reference=lambda x: dict(y=x.double().numpy().sum(1))),
        short_sums=lane_of(in_bf16),
        short_sums_checked=Lane(lane_of(in_bf16), check=checked(rtol=1e-5)),
        f16_staging=lane_of(lambda x: right(x.half().float())),
        padding_times_zero=lane_of(padding_times_zero),
        wide_tolerance=Lane(lane_of(right), check=checked(atol=1e-2)),
        zeros=Lane(lane_of(lambda x: torch.zeros(len(x))), check=checked(atol=1e-2)),
        blind_to_nan=Lane(lane_of(right), check=blind_to_nan),
        never_complains=Lane(lane_of(right), check=lambda got, want, inputs: None),
        spoils_what_it_checks=Lane(lane_of(right), check=spoils_what_it_checks),
    ),
)
