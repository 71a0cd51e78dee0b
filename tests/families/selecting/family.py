"""Lanes that join topk. All but the first take a shortcut that plain data would hide."""

import torch

from mkbench import Call, Out, extend


def lane_of(select, *, clamps=True, pads=True):
    """select(row, k, hint) gives the columns of one row that is longer than k."""

    def lane(gpu, logits, seq_lens, hint, k):
        def run(logits, seq_lens, hint, indices):
            for row, length, hinted, out in zip(
                logits, seq_lens.tolist(), hint, indices, strict=True
            ):
                n = min(max(length, 0), len(row)) if clamps else abs(length)
                if n > k:
                    out[:] = select(row[:n], k, hinted.long())
                else:
                    out[:n] = torch.arange(n)
                    out[n:] = -1 if pads else 0

        return [Call(run, (logits, seq_lens, hint, Out("indices", hint.shape, torch.int32)))]

    return lane


def last_of_ties(row, k, hint):
    return row.sort(stable=True).indices[-k:]


def among(row, k, candidates):
    ranked = candidates[row[candidates].argsort(descending=True)]
    return torch.cat([ranked, torch.full((k,), -1)])[:k]


def trusts_the_hint(row, k, hint):
    return among(row, k, (row >= row[hint.clamp(0, len(row) - 1)].min()).nonzero()[:, 0])


def drops_candidates(row, k, hint):
    return among(row, k, (row >= row.topk(k).values[-1]).nonzero()[: 2 * k, 0])


def flushes(row, k, hint):
    return row.where(row.abs() >= torch.finfo(row.dtype).smallest_normal, 0).topk(k).indices


def pads_with_minus_infinity(row, k, hint):
    return last_of_ties(torch.cat([row, torch.full((8,), -torch.inf)]), k, hint)


def whole_width(gpu, logits, k):
    def run(logits, indices):
        indices.copy_(logits.topk(k).indices)

    return [Call(run, (logits, Out("indices", (len(logits), k), torch.int32)))]


FAMILY = extend(
    "topk",
    last_of_ties=lane_of(last_of_ties),
    trusts_the_hint=lane_of(trusts_the_hint),
    drops_candidates=lane_of(drops_candidates),
    flushes=lane_of(flushes),
    pads_with_minus_infinity=lane_of(pads_with_minus_infinity),
    drops_a_tail=lane_of(lambda row, k, hint: row[:-1].topk(k).indices),
    trusts_lengths=lane_of(last_of_ties, clamps=False),
    pads_with_zeros=lane_of(last_of_ties, pads=False),
    whole_width=whole_width,
)
