"""A sweep file's `inputs:` section, which names files to take inputs from."""

import os
from pathlib import Path

from mkbench.spec import values
from mkbench.spec.document import Node, Pairs, Scalar
from mkbench.spec.outline import Field
from mkbench.spec.sweep import DataFile

MAX_FILES = 100
_PICKLES = (".pt", ".pth", ".bin", ".ckpt", ".pkl", ".pickle")


def data_files(node: Node, folder: Path) -> tuple[DataFile, ...]:
    pairs = values.pairs_of(node, "inputs")
    if len(pairs) > MAX_FILES:
        raise node.error(f"inputs is over the limit of {MAX_FILES} files")
    return tuple(_data_file(name, value, folder) for name, value in pairs)


def _data_file(name: Scalar, node: Node, folder: Path) -> DataFile:
    given = {"file": node}
    if isinstance(node, Pairs):
        given = values.entries(node, name.text, "key", ("file", "tensor", "transpose", "crop"))
    if "file" not in given:
        raise node.error(f"{name.text[:60]} has no `file:`")
    path = _path(values.scalar(given["file"], name.text[:60]), folder)
    tensor = values.scalar(given["tensor"], "tensor").text if "tensor" in given else None
    if tensor and path.suffix.lower() == ".npy":
        raise given["tensor"].error("a .npy file holds one tensor, so it takes no `tensor:`")

    def is_on(key: str) -> bool:
        return key in given and bool(
            values.value_of(values.scalar(given[key], key), Field(key, (bool,)))
        )

    place = f"{name.file}:{name.line}"
    return DataFile(name.text, path, place, tensor, is_on("transpose"), is_on("crop"))


def _path(node: Scalar, folder: Path) -> Path:
    path = folder / os.path.expanduser(node.text.replace("\\", "/"))  # noqa: PTH111 (never raises)
    if path.suffix.lower() in _PICKLES:
        raise node.error(f"{path.name[:200]} may be a pickle, which can run code; use .safetensors")
    if path.suffix.lower() not in (".safetensors", ".gguf", ".npy"):
        raise node.error(f"{node.text[:200]} is no .safetensors, .gguf or .npy file")
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises for a long name)
        raise node.error(f"there is no file {node.text[:200]}, relative to this one")
    return path.absolute()
