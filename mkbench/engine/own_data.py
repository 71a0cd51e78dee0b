"""Puts the tensors that a sweep names in place of a family's random inputs."""

import hashlib
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor

from mkbench.device.buffers import clone_with_gaps
from mkbench.errors import unknown
from mkbench.formats.quantised import Quantised
from mkbench.formats.tensor_files import read_tensor
from mkbench.spec.checks import as_bytes
from mkbench.spec.family import Family, Named, call_with
from mkbench.spec.steps import Value
from mkbench.spec.sweep import DataFile, shape_text


def with_own_data(family: Family, files: Sequence[DataFile], /, **shape: Value) -> Named:
    inputs = dict(call_with(family.inputs, shape))
    for file in files:
        try:
            for name, given in _as_inputs(family, file, inputs).items():
                inputs[name] = _fitted(given, inputs[name], name, crop=file.crop)
        except ValueError as error:
            raise file.error(f"at shape {shape_text(shape)}, {error}") from error
    return inputs


def describe(file: DataFile) -> dict[str, Any]:
    """Names and hashes stored data, so that a record can tell whether two runs had the same."""
    stored = _stored(file)
    if isinstance(stored, Quantised):
        kind, tensor = f"{stored}{' transposed' if file.transpose else ''}", stored.blocks
    else:
        kind, tensor = f"{stored.dtype} {tuple(stored.shape)}", stored
    hashed = hashlib.sha256(kind.encode())
    hashed.update(as_bytes(tensor).numpy().data)
    return {"file": file.path.name, "tensor": file.tensor, "sha256": hashed.hexdigest()[:16]}


@cache
def _stored(file: DataFile) -> Tensor | Quantised:
    """Reads and transposes a stored tensor. Quantised blocks stay as they are in the file."""
    try:
        with torch.device("cpu"):
            stored = read_tensor(file.path, file.tensor, file.name)
    except ValueError as error:
        raise file.error(str(error)) from error
    return stored if isinstance(stored, Quantised) else _turned(file, stored)


@cache
def _values(file: DataFile) -> Tensor:
    stored = _stored(file)
    return _turned(file, stored.dequantised()) if isinstance(stored, Quantised) else stored


def _turned(file: DataFile, tensor: Tensor) -> Tensor:
    if file.transpose and tensor.dim() != 2:
        raise file.error(f"only a matrix can be transposed, and this is {tuple(tensor.shape)}")
    return tensor.T.contiguous() if file.transpose else tensor


def _as_inputs(family: Family, file: DataFile, drawn: Named) -> Named:
    adapter = family.adapters.get(file.name)
    if not adapter and file.name not in drawn:
        raise file.error(unknown("input", file.name, [*drawn, *family.adapters]))
    if not adapter and (wanted := Quantised.recognised(drawn[file.name])):
        return {file.name: _as_blocks(file, wanted)}
    tensor = _values(file).to(torch.get_default_device(), copy=True)
    return adapter(tensor) if adapter else {file.name: tensor}


def _as_blocks(file: DataFile, wanted: Quantised) -> Tensor:
    stored = _stored(file)
    if isinstance(stored, Tensor):
        if not stored.is_floating_point() and wanted.blocks.dim() < 3:
            return stored  # a plain matrix of bytes may be as wide as a block by chance
        if not (recognised := Quantised.recognised(stored)):
            raise ValueError(
                f"{file.name} is blocks of {wanted}, and the data is {_kind_of(stored)}; "
                f"name a tensor that is quantised to {wanted.type}"
            )
        stored = recognised
    mismatch = f"{file.name} is {wanted}, and the data is {stored}"
    if stored.type != wanted.type:
        advice = f"blocks are not converted, so the shape must ask for {stored.type}"
        raise ValueError(f"{mismatch}; {advice}")
    if file.transpose:
        raise ValueError(f"{file.name} is blocks of {wanted}, which cannot be transposed")
    covers = _covers(stored.blocks, wanted.blocks)
    if stored.shape != wanted.shape and not (file.crop and covers):
        raise ValueError(mismatch + ("; try `crop: on`" if covers else ""))
    return stored.blocks


def _fitted(given: Any, drawn: Any, name: str, *, crop: bool) -> Any:
    """Gives the data the type and strides of the random input, which the lanes are written for."""
    if not isinstance(given, Tensor):
        return given
    if not isinstance(drawn, Tensor):
        if given.numel() != 1 or type(given.item()) not in (type(drawn), int):
            kind = type(drawn).__name__
            raise ValueError(f"{name} is one {kind}, and the data is {_kind_of(given)}")
        return type(drawn)(given.item())
    covers = _covers(given, drawn)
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


def _covers(given: Tensor, drawn: Tensor) -> bool:
    return given.dim() == drawn.dim() and all(map(int.__ge__, given.shape, drawn.shape))


def _is_mangled(given: Tensor, fitted: Tensor) -> bool:
    """Says whether a cast made a float overflow, or changed a whole number."""
    before, after = given.double(), fitted.double().to(given.device)
    if given.is_floating_point():
        return bool((before.isfinite() & ~after.isfinite()).any())
    return not torch.equal(before, after)


def _kind_of(tensor: Tensor) -> str:
    return f"{str(tensor.dtype).removeprefix('torch.')} {list(tensor.shape)}"
