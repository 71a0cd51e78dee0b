"""Attention over lists of tokens as an operator, and those lists as masks."""

import torch
from torch import Tensor

from mkbench.errors import BadArgument
from mkbench.ops.library import define, detached
from mkbench.ops.served import Served, ServedOnCache, like, shipped
from mkbench.spec.family import Named
from mkbench.spec.operands import sizes_of

_SHAPE_OF = shipped("sparse_attention.inputs").shape_of
_PAGING, _MASKS = shipped("sparse_attention.paging"), shipped("sparse_mask.lanes")
_NAMES = ("cache", "q", "indices", "table", "requests", "gate")


def _attention_inputs(*args: Tensor | float | None) -> Named:
    *tensors, scale = args
    inputs: Named = dict(zip(_NAMES, tensors, strict=True))
    _SHAPE_OF(**inputs)
    return inputs | dict(scale=scale)


_ATTENTION = ServedOnCache("sparse_attention", "sparse_attention", _NAMES, _attention_inputs)


def _attend_on_gpu(cache: Tensor, q: Tensor, *rest: Tensor | float | None) -> Tensor:
    if not q.numel():
        return _attend_fake(cache, q, *rest)
    return _ATTENTION((cache, q, *rest[:-1]), rest[-1])[0]  # type: ignore[no-any-return,arg-type]


def _attend_on_cpu(cache: Tensor, q: Tensor, *rest: Tensor | float | None) -> Tensor:
    out = _attend_fake(cache, q, *rest)
    if q.numel():
        _ATTENTION.shape(_attention_inputs(cache, q, *rest))
        out.copy_(shipped("sparse_attention.peers").in_torch(q, cache, *rest))
    return out


def _attend_fake(cache: Tensor, q: Tensor, *rest: Tensor | float | None) -> Tensor:
    _ATTENTION.checked((cache, q, *rest[:-1]), rest[-1])  # type: ignore[arg-type]
    return q.new_empty(q.shape)


_attend = define(
    "sparse_attention(Tensor cache, Tensor q, Tensor indices, Tensor table, Tensor requests, "
    "Tensor? gate, float scale) -> Tensor",
    cuda=_attend_on_gpu,
    cpu=_attend_on_cpu,
    fake=_attend_fake,
)


def sparse_attention(
    q: Tensor,
    cache: Tensor,
    indices: Tensor,
    table: Tensor,
    requests: Tensor,
    gate: Tensor | None = None,
    *,
    scale: float | None = None,
) -> Tensor:
    """Returns attention [rows, heads, head size] over the tokens that each row lists.

    It is multiplied by the sigmoid of `gate`. A row that lists no token gives zeros.
    """
    lookups = dict(indices=indices, table=table, requests=requests)
    tensors = detached("sparse_attention", cache=cache, q=q, **lookups)
    if gate is not None:
        (gate,) = detached("sparse_attention", gate=gate)
    if scale is None:
        scale = max(1, q.shape[-1] if q.dim() else 1) ** -0.5
    return _attend(*tensors, gate, float(scale))  # type: ignore[no-any-return]


def _mask_inputs(indices: Tensor, width: int, dtype: torch.dtype) -> Named:
    sizes_of("indices", indices, torch.int32, "rows", "selection + 1")
    if width < 0:
        raise ValueError(f"width must not be negative, and is {width}")
    return dict(indices=indices, width=width, dtype=_PAGING.format_of(dtype), cast="none")


def _cast_inputs(mask: Tensor, dtype: torch.dtype) -> Named:
    """The cast has no limits of its own, so its shape is the least that the family has."""
    least = dict(indices=like(torch.int32, 1, 2), width=1, dtype=_PAGING.format_of(mask.dtype))
    return least | dict(mask=mask, cast=_PAGING.format_of(dtype))


_MASK = Served("sparse_mask", "sparse_mask", ("indices",), _mask_inputs)
_CAST = Served("cast_mask", "sparse_mask", ("mask",), _cast_inputs, _MASKS.casting)


def _mask_fake(indices: Tensor, width: int, dtype: torch.dtype) -> Tensor:
    _MASK.checked((indices,), width, dtype)
    return indices.new_empty(indices.shape[0], width, dtype=dtype)


def _mask_on_gpu(indices: Tensor, width: int, dtype: torch.dtype) -> Tensor:
    if not (width and indices.shape[:1] != (0,)):
        return _mask_fake(indices, width, dtype)
    return _MASK((indices,), width, dtype)[0]  # type: ignore[no-any-return]


def _mask_on_cpu(indices: Tensor, width: int, dtype: torch.dtype) -> Tensor:
    inputs = _MASK.checked((indices,), width, dtype)
    if width and len(indices):
        _MASK.shape(inputs)
    return _MASKS.in_torch(indices, width, dtype)  # type: ignore[no-any-return]


def _cast_fake(mask: Tensor, dtype: torch.dtype) -> Tensor:
    _CAST.checked((mask,), dtype)
    return mask.new_empty(mask.shape, dtype=dtype)


_mask = define(
    "sparse_mask(Tensor indices, SymInt width, ScalarType dtype) -> Tensor",
    cuda=_mask_on_gpu,
    cpu=_mask_on_cpu,
    fake=_mask_fake,
)
_cast = define(
    "cast_mask(Tensor mask, ScalarType dtype) -> Tensor",
    cuda=lambda mask, dtype: _CAST((mask,), dtype)[0] if mask.numel() else _cast_fake(mask, dtype),
    cpu=lambda mask, dtype: _cast_fake(mask, dtype).copy_(mask),
    fake=_cast_fake,
)


def sparse_mask(indices: Tensor, width: int, dtype: torch.dtype = torch.float16) -> Tensor:
    """Returns a mask [rows, width] that is 0 at the tokens that a row lists, and else -inf."""
    _require_dtype("sparse_mask", dtype)
    return _mask(*detached("sparse_mask", indices=indices), width, dtype)  # type: ignore[no-any-return]


def cast_mask(mask: Tensor, dtype: torch.dtype) -> Tensor:
    """Returns the mask in another of float16, bfloat16 and float32. -inf stays -inf."""
    _require_dtype("cast_mask", dtype)
    return _cast(*detached("cast_mask", mask=mask), dtype)  # type: ignore[no-any-return]


def _require_dtype(title: str, dtype: object) -> None:
    if not isinstance(dtype, torch.dtype):
        raise BadArgument(f"{title}: dtype must be one of torch's, not {dtype!r}")
