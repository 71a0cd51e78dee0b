"""What the whole path means. Each stage is held to what the lane's own earlier stages gave."""

from typing import Any

import torch
from torch import Tensor

from mkbench import Work, close
from mkbench.spec.family import Named, call_with

from ..qsa_pool import reference as pool
from ..qsa_score import reference as score
from ..sparse_attention import lists
from ..sparse_attention import reference as attention
from ..sparse_attention.paging import BLOCK_TOKENS
from ..topk.reference import valid_columns, winners


def of_indexer(inputs: Named) -> Named:
    """Names the indexer's inputs as its own families do."""
    return inputs | dict(q=inputs["index_q"], table=inputs["index_table"])


def selected(scores: Tensor, lengths: Tensor, k: int) -> Tensor:
    blocks = valid_columns(lengths, 1, BLOCK_TOKENS, scores.shape[1])
    return lists.of_blocks(winners(scores, blocks, k), lengths)


def whole_path(**inputs: Any) -> Named:
    pooled = pool.pooled_keys(**of_indexer(inputs))
    scores = call_with(score.scores, of_indexer(inputs) | dict(pooled=pooled["pooled"]))
    indices = selected(scores["scores"], inputs["lengths"], inputs["k"])
    out = call_with(attention.attention, inputs | dict(indices=indices))["out"]
    return pooled | dict(indices=indices, out=out)


def check(got: Named, want: Named, inputs: Named) -> str | None:
    """A rounding error may change which block is the last to win, and with it the output."""
    if fault := pool.check(got, want, inputs):
        return fault
    scores = call_with(score.scores, of_indexer(inputs) | dict(pooled=got["pooled"]))
    if fault := _selection_fault(got["indices"], want["indices"], scores, inputs):
        return fault
    attended = call_with(attention.attention, inputs | dict(indices=got["indices"]))
    return attention.check(got, attended, inputs)


def _selection_fault(indices: Tensor, right: Tensor, scores: Named, inputs: Named) -> str | None:
    if fault := close(indices[:, -1], right[:, -1]):
        return f"a row's count is wrong: {fault}"
    whole = torch.arange(inputs["k"], device=indices.device) < right[:, -1:] // BLOCK_TOKENS
    blocks = (indices[:, :-BLOCK_TOKENS:BLOCK_TOKENS] // BLOCK_TOKENS).long().where(whole, -1)
    if fault := close(indices, lists.of_blocks(blocks, inputs["lengths"])):
        return (
            f"a list must have whole blocks in rising order, and then the unfinished one: {fault}"
        )
    exact, bound = scores["scores"], scores["bound"]
    spare = exact.shape[1]
    chosen = torch.zeros(len(blocks), spare + 1, dtype=torch.bool, device=indices.device)
    chosen = chosen.scatter_(1, blocks.where(whole, spare).clamp(0, spare), True)[:, :spare]
    if (chosen.sum(1) != whole.sum(1)).any():
        return "a list has a block twice, or one that is beyond its table"
    worst = (exact + bound).where(chosen, torch.inf).amin(1)
    passed_over = (exact - bound).where(~chosen, -torch.inf).amax(1) > worst
    if passed_over.any():
        return (
            f"row {int(passed_over.nonzero()[0])} lists a block that scores less than one left out"
        )
    return None


def everything(lengths: Tensor) -> Tensor:
    """Lists all of each row's tokens."""
    tokens = torch.arange(max(1, int(lengths.max())), device=lengths.device, dtype=torch.int32)
    return torch.cat([tokens.expand(len(lengths), -1), lengths[:, None]], 1)


def dense(**inputs: Any) -> Named:
    return call_with(attention.attention, inputs | dict(indices=everything(inputs["lengths"])))


def _tokens(lengths: Tensor, k: int) -> int:
    whole = (lengths // BLOCK_TOKENS).clamp(max=k)
    return int((whole * BLOCK_TOKENS + lengths % BLOCK_TOKENS).sum())


def bytes_read(cache: Tensor, pooled: Tensor, lengths: Tensor, k: int) -> int:
    """Counts the selected tokens, and the pooled keys of the rows that have a choice to make."""
    blocks = lengths // BLOCK_TOKENS
    scored = int(blocks[blocks > k].sum()) * pooled[0, 0].nbytes
    return scored + _tokens(lengths, k) * cache[0, :, 0].nbytes


def bytes_written(q: Tensor, pooled: Tensor, lengths: Tensor) -> int:
    return q.nbytes + pool.bytes_written(pooled, lengths)


def work(q: Tensor, index_q: Tensor, lengths: Tensor, k: int) -> Work:
    scoring = 2 * int((lengths // BLOCK_TOKENS).sum()) * index_q[0].numel()
    return Work(scoring + 4 * _tokens(lengths, k) * q[0].numel(), q.dtype)
