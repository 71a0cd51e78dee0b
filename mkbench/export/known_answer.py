"""Makes the data of the exported test program: inputs, and the range of each right output."""

import torch
from torch import Tensor

from mkbench.export import model
from mkbench.export.describe import Described
from mkbench.export.model import Answer, Buffer, Exported, Test
from mkbench.spec.family import Named
from mkbench.spec.steps import Unsupported

TOLERANCE = 0.01  # of an element's size plus the root mean square, for a reference with no `bound`
_WHOLE = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_ANY = torch.iinfo(torch.int64)


def known_answer(
    exported: Exported, described: Described, inputs: Named, want: Named, ordered: bool
) -> Test:
    """Unless the lane is `ordered`, each row of whole numbers may come in any order."""
    answers = []
    for slot, buffer in described.buffers.items():
        right = want.get(described.written.get(slot, buffer.name))
        is_output = buffer.role in (model.OUTPUT, model.IN_OUT)
        if is_output and isinstance(right, Tensor) and right.shape == buffer.shape:
            answers.append(_answer(buffer, right.cpu(), want.get("bound"), ordered))
    if not answers:
        raise Unsupported("its reference gives none of its outputs, so there is no known answer")
    contents = {name: _bytes(each) for name, each in described.tensors.items()}
    return Test(contents, {name: inputs[name] for name in exported.numbers}, tuple(answers))


def _answer(buffer: Buffer, right: Tensor, bound: object, ordered: bool) -> Answer:
    dtype, run = getattr(torch, buffer.dtype), 0
    if dtype.is_complex:
        raise Unsupported(f"{buffer.name} is complex, which the test program cannot compare")
    if dtype.is_floating_point:
        kind, right = "float", right.double()
        if not (isinstance(bound, Tensor) and bound.shape == right.shape):
            typical = right.nan_to_num(0, 0, 0).square().mean().sqrt()
            bound = max(TOLERANCE, torch.finfo(dtype).eps) * (right.abs() + typical)
        error = bound.cpu().double().where(right.isfinite(), 0)
        least = _ranks((right - error).to(dtype)).masked_fill(right.isnan(), _ANY.min)
        most = _ranks((right + error).to(dtype)).masked_fill(right.isnan(), _ANY.max)
    else:
        kind = "signed" if dtype.is_signed else "unsigned"
        run = 0 if ordered or buffer.strides or not right.dim() else right.shape[-1]
        least = most = right.long().sort().values if run else right.long()
    ranges = torch.tensor([_ANY.min, _ANY.max]).repeat(buffer.nbytes // dtype.itemsize, 1)
    strides = buffer.strides or torch.empty(buffer.shape, device="meta").stride()
    own = ranges.as_strided((*buffer.shape, 2), (*(2 * each for each in strides), 1))
    own.copy_(torch.stack([least, most], -1))
    return Answer(buffer.name, kind, dtype.itemsize, run, ranges.numpy().tobytes())


def _ranks(values: Tensor) -> Tensor:
    """Turns floats into whole numbers in the same order: a magnitude's bits, with its sign."""
    bits = values.contiguous().view(_WHOLE[values.itemsize])
    size = (bits & torch.iinfo(bits.dtype).max).long()
    return size.where(bits >= 0, -size)


def _bytes(tensor: Tensor) -> bytes:
    """Gives all the memory from a tensor's first element to its last."""
    reach = sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
    flat = tensor.as_strided(((1 + reach) * bool(tensor.numel()),), (1,))
    return flat.view(torch.uint8).cpu().numpy().tobytes()
