"""One shape's launches as plain data, which the worker makes and the parent writes as C."""

from dataclasses import dataclass

from mkbench.spec.steps import Value

INPUT, PACKED, OUTPUT, IN_OUT = "input", "packed", "output", "input and output"


@dataclass(frozen=True)
class Buffer:
    """Device memory that the caller gives."""

    name: str
    role: str
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None  # in elements, unless it is contiguous
    nbytes: int
    layout: str | None = None  # of packed weights, in the words of the function that packs them


@dataclass(frozen=True)
class Pointer:
    buffer: str | None  # or else the scratch
    offset: int  # in bytes


@dataclass(frozen=True)
class Descriptor:
    """The arguments of cuTensorMapEncodeTiled."""

    pointer: Pointer
    data_type: int
    shape: tuple[int, ...]
    stride_bytes: tuple[int, ...]
    box: tuple[int, ...]
    element_strides: tuple[int, ...]
    swizzle: int
    l2_promotion: int
    fill: int


@dataclass(frozen=True)
class Argument:
    data: bytes
    holes: tuple[tuple[int, Pointer | Descriptor], ...] = ()  # by their offsets in `data`
    number: str | None = None  # the float input that the caller gives for it
    shown: str = ""  # a plain value, for a comment


@dataclass(frozen=True)
class Kernel:
    name: str
    symbol: str
    sha256: str
    code: bytes
    most_shared: int  # dynamic bytes


@dataclass(frozen=True)
class Step:
    kernel: Kernel
    grid: tuple[int, ...]
    block: tuple[int, ...]
    cluster: tuple[int, ...]
    shared_bytes: int
    pdl: bool
    cooperative: bool
    carveout: int | None
    arguments: tuple[Argument, ...]
    symbols: tuple[tuple[str, bytes], ...]  # by their mangled names


@dataclass(frozen=True)
class Answer:
    """The least and the most that each element of an output may be, as int64 ranks."""

    buffer: str
    kind: str  # float, signed or unsigned
    item_bytes: int
    sorted_run: int  # elements that may come in any order, or 0
    ranges: bytes


@dataclass(frozen=True)
class Test:
    contents: dict[str, bytes]  # of all buffers but the outputs
    numbers: dict[str, float]
    answers: tuple[Answer, ...]


@dataclass(frozen=True)
class Exported:
    shape: dict[str, Value]
    knobs: dict[str, Value]
    buffers: tuple[Buffer, ...]
    numbers: tuple[str, ...]  # the float inputs that the caller gives
    fixed: dict[str, Value]  # the other plain inputs, which are built in
    scratch_bytes: int
    steps: tuple[Step, ...]
