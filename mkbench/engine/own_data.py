"""Puts the tensors that a sweep names in place of a family's random inputs."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import torch
from torch import Tensor

from mkbench.device.buffers import clone_with_gaps
from mkbench.errors import unknown
from mkbench.formats.checkpoints import SCALES, Scaled
from mkbench.formats.narrowing import check_cast, collected_warnings, warn
from mkbench.formats.quantised import Quantised
from mkbench.formats.tensor_files import Stored, read_tensor
from mkbench.spec.checks import as_bytes
from mkbench.spec.family import Family, Named, call_with
from mkbench.spec.operands import kind_of
from mkbench.spec.steps import Value
from mkbench.spec.sweep import DataFile, shape_text

_WIDE_FLOATS = (torch.bfloat16, torch.float16, torch.float32, torch.float64)
_COMMON_WIDTHS = ("MXFP4", "Q4_0", "Q4_K")  # whose blocks have 17, 18 and 144 bytes


def with_own_data(family: Family, files: Sequence[DataFile], /, **shape: Value) -> Named:
    """Draws the inputs, and replaces those that are stored. See `collected_warnings` too."""
    inputs = dict(call_with(family.inputs, shape))
    # An NVFP4 adapter may draw other inputs to suit its weights, and stored ones replace those.
    for file in sorted(files, key=lambda each: not _stays_nvfp4(family, each)):
        try:
            with collected_warnings() as warnings:
                inputs |= _replacements(family, file, inputs)
        except ValueError as error:
            raise file.error(f"at shape {shape_text(shape)}, {error}") from error
        for warning in warnings:
            warn(f"{file.name} from {file.path.name}: {warning}")
    return inputs


def describe(file: DataFile) -> dict[str, Any]:
    """Names and hashes stored data, so that a record can tell whether two runs had the same."""
    stored = _stored(file)
    if isinstance(stored, Quantised):
        hashed = _hash(f"{stored}{' transposed' if file.transpose else ''}", stored.blocks)
    else:
        tensor = _values(file)
        hashed = _hash(f"{tensor.dtype} {tuple(tensor.shape)}", tensor)
    described: dict[str, Any] = {"file": file.path.name, "tensor": file.tensor, "sha256": hashed}
    if isinstance(stored, Scaled):
        kinds = ", ".join(f"{kind} {kind_of(each)}" for kind, each in stored.scales.items())
        described["scales_sha256"] = _hash(kinds, *stored.scales.values())
    return described if file.expert is None else described | {"expert": file.expert}


def _hash(kind: str, *tensors: Tensor) -> str:
    hashed = hashlib.sha256(kind.encode())
    for tensor in tensors:
        hashed.update(as_bytes(tensor).numpy().data)
    return hashed.hexdigest()[:16]


@cache
def _stored(file: DataFile) -> Stored:
    try:
        with torch.device("cpu"):
            stored = read_tensor(file.path, file.tensor, file.name)
        return stored if file.expert is None else _one_expert(stored, file.expert)
    except ValueError as error:
        raise file.error(str(error)) from error


def _one_expert(stored: Stored, index: int) -> Stored:
    shape = list(stored.tensor.shape if isinstance(stored, Scaled) else stored.shape)
    if len(shape) != 3 or index >= shape[0]:
        raise ValueError(f"there is no expert {index} in {shape}; they are the first of three axes")
    if isinstance(stored, Quantised):
        return replace(stored, blocks=stored.blocks[index].clone())
    return stored.expert(index) if isinstance(stored, Scaled) else stored[index].clone()


@cache
def _values(file: DataFile) -> Tensor:
    """Gives the named tensor, transposed if asked. GGUF's blocks become floats."""
    stored = _stored(file)
    if isinstance(stored, Quantised):
        return _turned(file, stored.dequantised())
    return _turned(file, stored.tensor if isinstance(stored, Scaled) else stored)


def _turned(file: DataFile, tensor: Tensor) -> Tensor:
    if file.transpose and tensor.dim() != 2:
        raise file.error(f"only a matrix can be transposed, and this is {tuple(tensor.shape)}")
    return tensor.T.contiguous() if file.transpose else tensor


def _stays_nvfp4(family: Family, file: DataFile) -> bool:
    return file.name in family.nvfp4_adapters and _packed(file) is not None


def _packed(file: DataFile) -> Scaled | None:
    """Gives the data if it is a checkpoint's packed weights, which mean nothing without scales."""
    stored = _stored(file)
    return stored if isinstance(stored, Scaled) and not stored.tensor.is_floating_point() else None


def _replacements(family: Family, file: DataFile, drawn: Named) -> Named:
    def fitted(given: Named) -> Named:
        return {name: _fitted(given[name], drawn[name], name, crop=file.crop) for name in given}

    if file.name not in family.nvfp4_adapters or not (packed := _packed(file)):
        return fitted(_as_inputs(family, file, drawn))
    if file.transpose:
        raise ValueError("packed weights cannot be transposed, since their groups run along k")
    weights = packed.as_nvfp4().to(torch.get_default_device())
    given = call_with(family.nvfp4_adapters[file.name], drawn, weights)
    try:
        return fitted(given)
    except ValueError as error:
        raise ValueError(f"{file.name} is {weights}, which does not fit: {error}") from error


def _as_inputs(family: Family, file: DataFile, drawn: Named) -> Named:
    name, device = file.name, torch.get_default_device()
    if adapter := family.adapters.get(name):
        return _adapted(family, file, adapter)
    if name not in drawn:
        raise file.error(unknown("input", name, [*drawn, *family.adapters, *family.nvfp4_adapters]))
    if wanted := Quantised.recognised(drawn[name]):
        return {name: _as_blocks(file, wanted)}
    if isinstance(drawn[name], Tensor) and drawn[name].dtype in _WIDE_FLOATS:
        if packed := _packed(file):
            return {name: _turned(file, packed.as_nvfp4().to(device).dequantised())}
        _warn_of_unused_scales(file)
    return {name: _values(file).to(device, copy=True)}


def _adapted(family: Family, file: DataFile, adapter: Callable[[Tensor], Named]) -> Named:
    values = _values(file)
    if file.name in family.nvfp4_adapters:
        if not values.is_floating_point():
            raise ValueError(
                f"{file.name} must be floats, or NVFP4 codes with a {SCALES} beside them, and the "
                f"data is {kind_of(values)}; for a sharded model, name its folder"
            )
        _warn_of_unused_scales(file)
    return adapter(values.to(torch.get_default_device(), copy=True))


def _warn_of_unused_scales(file: DataFile) -> None:
    if isinstance(stored := _stored(file), Scaled):
        warn(f"its fp8 values are taken as they are, without its {next(iter(stored.scales))}")


def _as_blocks(file: DataFile, wanted: Quantised) -> Tensor:
    stored = _stored(file)
    if not isinstance(stored, Quantised):
        stored = _values(file)
        recognised = Quantised.recognised(stored)
        by_chance = wanted.blocks.dim() < 3 or (wanted.type in _COMMON_WIDTHS and not recognised)
        if by_chance and not stored.is_floating_point():
            return stored  # plain bytes may be as wide as a block
        if not recognised:
            raise ValueError(
                f"{file.name} is blocks of {wanted}, and the data is {kind_of(stored)}; "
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
        return _as_plain_value(given, type(drawn), name)
    covers = _covers(given, drawn)
    if crop and covers:
        given = given[tuple(map(slice, drawn.shape))]
    if given.shape != drawn.shape or _class_of(given) != _class_of(drawn):
        fits_across = given.dim() == 2 and given.shape[::-1] == drawn.shape != given.shape
        hint = "; try `transpose: on`" if fits_across else ""
        hint = hint or ("; try `crop: on`" if covers and given.shape != drawn.shape else "")
        raise ValueError(f"{name} is {kind_of(drawn)}, and the data is {kind_of(given)}{hint}")
    fitted = clone_with_gaps(drawn).copy_(given)
    if given.dtype != drawn.dtype:
        check_cast(name, given, fitted)
    return fitted


def _as_plain_value(given: Tensor, kind: type, name: str) -> Any:
    if given.numel() != 1 or type(value := given.item()) not in (kind, int):
        raise ValueError(f"{name} is one {kind.__name__}, and the data is {kind_of(given)}")
    if kind is bool and value not in (0, 1):
        raise ValueError(f"{name} is one bool, which cannot hold {value}")
    return kind(value)


def _class_of(tensor: Tensor) -> tuple[bool, ...]:
    """Tells apart the types that are not cast to each other. Pairs of fp4 are cast to none."""
    return tensor.is_floating_point(), tensor.is_complex(), "float4" in str(tensor.dtype)


def _covers(given: Tensor, drawn: Tensor) -> bool:
    return given.dim() == drawn.dim() and all(map(int.__ge__, given.shape, drawn.shape))
