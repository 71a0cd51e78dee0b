"""What attention over a list of tokens means, and its check."""

import torch
from torch import Tensor

from mkbench import Work, within
from mkbench.peers.gather import Rows
from mkbench.spec.family import Named

from .lists import listed
from .paging import pages_of

DOT_ERROR = 2.0**-20  # of the sum of a dot product's magnitudes, for sums in fp32
_GATHERED_AT_ONCE = 1 << 26  # elements


def places_of(
    cache: Tensor, indices: Tensor, table: Tensor, requests: Tensor
) -> tuple[Tensor, Tensor]:
    """Gives each listed token's page, or -1, and its place in that page."""
    tokens, page = listed(indices).long(), cache.shape[2]
    return pages_of(table, requests, tokens // page, len(cache)), tokens % page


def gathered(cache: Tensor, pages: Tensor, tokens: Tensor) -> tuple[Tensor, ...]:
    """Gives keys and values [rows, KV heads, selection, head size], with zeros for no token."""
    both = cache[pages.clamp(min=0), :, tokens].where((pages >= 0)[:, :, None, None], 0)
    return both.transpose(1, 2).chunk(2, -1)


def attention(
    q: Tensor,
    cache: Tensor,
    indices: Tensor,
    table: Tensor,
    requests: Tensor,
    scale: float,
    gate: Tensor | None = None,
) -> Named:
    """Gives the output in float64, and the error that its type and fp32 sums may cause."""
    pages, tokens = places_of(cache, indices, table, requests)
    step = max(1, _GATHERED_AT_ONCE // (pages.shape[1] * cache.shape[1] * cache.shape[3]))
    parts = zip(q.split(step), pages.split(step), tokens.split(step), strict=True)
    found = [_ungated(cache, scale, *part) for part in parts]
    out, error = (torch.cat(each).view(q.shape) for each in zip(*found, strict=True))
    gain, kind = 1 if gate is None else gate.double().sigmoid(), torch.finfo(q.dtype)
    least = kind.smallest_normal * kind.eps
    return dict(out=gain * out, bound=gain * (error + 2 * kind.eps * out.abs()) + 2 * least)


def _ungated(
    cache: Tensor, scale: float, q: Tensor, pages: Tensor, tokens: Tensor
) -> tuple[Tensor, Tensor]:
    keys, values = (each.double() for each in gathered(cache, pages, tokens))
    grouped = q.double().unflatten(1, (cache.shape[1], -1)) * scale
    there, kind = (pages >= 0)[:, None, None], torch.finfo(q.dtype)
    weights = (grouped @ keys.mT).where(there, -torch.inf).softmax(-1).where(there, 0)
    drift = 2 * DOT_ERROR * (grouped.abs() @ keys.abs().mT).amax(-1, keepdim=True)
    # A weight is rounded to the type, as a fraction of the largest one.
    lost = weights.amax(-1, keepdim=True) * kind.smallest_normal * kind.eps
    return weights @ values, (weights * (kind.eps / 2 + drift.expm1()) + lost) @ values.abs()


def check(got: Named, want: Named, inputs: Named) -> str | None:
    return within(got["out"], want["out"], want["bound"])


def rows_read(cache: Tensor, indices: Tensor, table: Tensor, requests: Tensor) -> Rows:
    pages, tokens = places_of(cache, indices, table, requests)
    heads = torch.arange(cache.shape[1], device=cache.device)[:, None]
    return cache, (pages[pages >= 0], heads, tokens[pages >= 0])


def bytes_read(cache: Tensor, indices: Tensor, table: Tensor, requests: Tensor) -> int:
    """Counts a token once, however many rows list it."""
    pages, tokens = places_of(cache, indices, table, requests)
    distinct = torch.unique((pages * cache.shape[2] + tokens)[pages >= 0])
    return len(distinct) * cache.shape[1] * cache.shape[3] * cache.element_size()


def work(q: Tensor, indices: Tensor) -> Work:
    return Work(4 * int((listed(indices) >= 0).sum()) * q[0].numel(), q.dtype)
