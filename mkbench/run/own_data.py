"""Puts the tensors that a sweep names in place of a family's random inputs."""

import hashlib
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor

from mkbench.device.buffers import clone_with_gaps
from mkbench.errors import unknown
from mkbench.formats.tensor_files import read_tensor
from mkbench.spec.checks import as_bytes
from mkbench.spec.family import Family, Named, call_with
from mkbench.spec.steps import Value
from mkbench.spec.sweep import DataFile, shape_text


def with_own_data(family: Family, files: Sequence[DataFile], /, **shape: Value) -> Named:
    inputs = dict(call_with(family.inputs, shape))
    for file in files:
        tensor = _stored(file).to(torch.get_default_device(), copy=True)
        try:
            for name, given in _as_inputs(family, file, tensor, inputs).items():
                inputs[name] = _fitted(given, inputs[name], name, crop=file.crop)
        except ValueError as error:
            raise file.error(f"at shape {shape_text(shape)}, {error}") from error
    return inputs


def describe(file: DataFile) -> dict[str, Any]:
    """For the record, where it tells whether two runs had the same data."""
    tensor = _stored(file)
    hashed = hashlib.sha256(f"{tensor.dtype} {tuple(tensor.shape)}".encode())
    hashed.update(as_bytes(tensor).numpy().data)
    return {"file": file.path.name, "tensor": file.tensor, "sha256": hashed.hexdigest()[:16]}


@cache
def _stored(file: DataFile) -> Tensor:
    try:
        with torch.device("cpu"):
            tensor = read_tensor(file.path, file.tensor, file.name)
    except ValueError as error:
        raise file.error(str(error)) from error
    if file.transpose and tensor.dim() != 2:
        raise file.error(f"only a matrix can be transposed, and this is {tuple(tensor.shape)}")
    return tensor.T.contiguous() if file.transpose else tensor


def _as_inputs(family: Family, file: DataFile, tensor: Tensor, drawn: Named) -> Named:
    if file.name in family.adapters:
        return family.adapters[file.name](tensor)
    if file.name not in drawn:
        raise file.error(unknown("input", file.name, [*drawn, *family.adapters]))
    return {file.name: tensor}


def _fitted(given: Any, drawn: Any, name: str, *, crop: bool) -> Any:
    """It takes the type and the strides of the random input, which the lanes are written for."""
    if not isinstance(given, Tensor):
        return given
    if not isinstance(drawn, Tensor):
        if given.numel() != 1 or type(given.item()) not in (type(drawn), int):
            kind = type(drawn).__name__
            raise ValueError(f"{name} is one {kind}, and the data is {_kind_of(given)}")
        return type(drawn)(given.item())
    covers = given.dim() == drawn.dim() and all(map(int.__ge__, given.shape, drawn.shape))
    if crop and covers:
        given = given[tuple(map(slice, drawn.shape))]
    if given.shape != drawn.shape or given.is_floating_point() != drawn.is_floating_point():
        fits_across = given.dim() == 2 and given.shape[::-1] == drawn.shape != given.shape
        hint = "; try `transpose: on`" if fits_across else ""
        hint = hint or ("; try `crop: on`" if covers and given.shape != drawn.shape else "")
        raise ValueError(f"{name} is {_kind_of(drawn)}, and the data is {_kind_of(given)}{hint}")
    fitted = clone_with_gaps(drawn).copy_(given)
    if given.dtype != drawn.dtype and _is_mangled(given, fitted):
        raise ValueError(f"{name} is {drawn.dtype}, which cannot hold the data's values")
    return fitted


def _is_mangled(given: Tensor, fitted: Tensor) -> bool:
    """Floats may be rounded, but must stay finite. Whole numbers must stay as they are."""
    before, after = given.double(), fitted.double().to(given.device)
    if given.is_floating_point():
        return bool((before.isfinite() & ~after.isfinite()).any())
    return not torch.equal(before, after)


def _kind_of(tensor: Tensor) -> str:
    return f"{str(tensor.dtype).removeprefix('torch.')} {list(tensor.shape)}"
