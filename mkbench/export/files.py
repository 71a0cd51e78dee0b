"""Writes the exported shapes as a C header, a launcher, a test program and a README."""

import re
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from mkbench.errors import BadInput
from mkbench.export import model
from mkbench.export.model import Buffer, Exported, Pointer, Test
from mkbench.report.c_header import column, string_literal
from mkbench.report.markdown import escaped
from mkbench.spec.gpu import Gpu
from mkbench.spec.sweep import Variant, pairs_text, value_text

TEMPLATES = Path(__file__).with_name("templates")
MARK = "Written by `mkbench export`."
PACKER = "pack_for_export.h"  # which a family may have, to pack its weights in C
_BYTES_IN_A_LINE = 32
# What C, C++, their compilers and their usual headers have taken, and the generated code's own.
_TAKEN = set(
    """
    alignas alignof and and_eq asm assert auto bitand bitor bool break case catch char class compl
    complex concept const consteval constexpr constinit const_cast continue decltype default delete
    do double dynamic_cast else enum errno explicit export extern false float for friend goto if
    inline int linux long mutable namespace new noexcept not not_eq nullptr offsetof operator or
    or_eq private protected public register reinterpret_cast requires restrict return short signed
    size_t sizeof static static_assert static_cast stderr stdin stdout struct switch template this
    thread_local throw true try typedef typeid typename typeof union unix unsigned using virtual
    void volatile wchar_t while xor xor_eq NULL EOF I NAN INFINITY module scratch bytes
    """.split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Export:
    family: str
    variant: Variant
    gpu: Gpu
    shapes: Sequence[Exported]
    tests: Mapping[int, Test]  # by the shape's number
    packer: bytes | None

    @property
    def name(self) -> str:
        """Begins the names of the files, and every public name in C."""
        name = _identifier(self.family)
        return f"{name}_kernel" if name in ("test", "driver", "pack", "cubins") else name


def files_of(export: Export) -> dict[str, bytes]:
    name, shapes = export.name, export.shapes
    buffers = {each.name: each for shape in shapes for each in shape.buffers}
    numbers = [*dict.fromkeys(each for shape in shapes for each in shape.numbers)]
    fields = [*dict.fromkeys(field for shape in shapes for field in shape.shape)]
    _require_distinct([*buffers, *numbers], "inputs or outputs")
    _require_distinct(fields, "shape fields")
    if partial := [field for field in fields if any(field not in each.shape for each in shapes)]:
        raise BadInput(f"only some shapes have {partial[0]!r}; give it in all, or in none")
    kernels = {(s.kernel.sha256, s.kernel.symbol): s.kernel for e in shapes for s in e.steps}
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        c=_identifier,
        comment=_comment,
        literal=string_literal,
        listed=lambda values: ", ".join(map(str, values)),
        byte_lines=_byte_lines,
        address=_address,
        form=_form,
        pairs=pairs_text,
        value=value_text,
        text=escaped,
    )
    environment.globals.update(
        export=export,
        name=name,
        mark=MARK,
        model=model,
        buffers=buffers,
        numbers=numbers,
        fields=[column(_identifier(f), [each.shape[f] for each in shapes]) for f in fields],
        kernels=[*kernels.values()],
        kernel_number=lambda each: [*kernels].index((each.sha256, each.symbol)),
        zero=bytes(1),
        layouts={each.layout: each.name for e in shapes for each in e.buffers if each.layout},
    )
    templates = {f"{name}.h": "header.h", f"{name}.c": "launcher.c", "cubins.h": "cubins.h"}
    templates |= {each: each for each in ("driver.h", "test.c", "README.md")}
    files = {
        file: environment.get_template(f"{template}.j2").render().encode(errors="replace")
        for file, template in templates.items()
    }
    files["test.bin"] = b"".join(_test_data(export, [*buffers], numbers))
    return files | ({"pack.h": export.packer} if export.packer else {})


def _test_data(export: Export, buffers: list[str], numbers: list[str]) -> Iterator[bytes]:
    """Lays out what test.c reads: 64-bit words, and contents after their lengths."""

    def words(*values: int) -> bytes:
        return struct.pack(f"<{len(values)}q", *values)

    yield words(len(export.tests))
    for index, test in export.tests.items():
        yield words(index)
        yield from (struct.pack("<d", test.numbers.get(each, 0)) for each in numbers)
        for contents in (test.contents.get(each, b"") for each in buffers):
            yield words(len(contents)) + contents
        yield words(len(test.answers))
        for answer in test.answers:
            kind = ("float", "signed", "unsigned").index(answer.kind)
            yield words(buffers.index(answer.buffer), kind, answer.item_bytes, answer.sorted_run)
            yield words(len(answer.ranges)) + answer.ranges


def _identifier(text: str) -> str:
    plain = re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")
    return f"{plain}_" if plain in _TAKEN else plain if plain[:1].isalpha() else f"n{plain}"


def _require_distinct(names: Iterable[str], what: str) -> None:
    taken: dict[str, str] = {}
    for name in names:
        if (first := taken.setdefault(_identifier(name), name)) != name:
            raise BadInput(f"the {what} {first!r} and {name!r} would have the same name in C")


def _comment(text: object) -> str:
    """Keeps a text inside one line of a /* comment */."""
    return re.sub(r"[^ -~]|[\\?]|(?<=\*)/|(?<=/)\*", "_", str(text))


def _byte_lines(data: bytes) -> str:
    starts = range(0, len(data), _BYTES_IN_A_LINE)
    return ",\n".join(",".join(map(str, data[at : at + _BYTES_IN_A_LINE])) for at in starts)


def _address(pointer: Pointer) -> str:
    field = "scratch" if pointer.buffer is None else _identifier(pointer.buffer)
    return f"given->{field}, {pointer.offset}LL"


def _form(buffer: Buffer) -> str:
    strides = f", strides {list(buffer.strides)}" if buffer.strides else ""
    return f"{buffer.dtype} {list(buffer.shape)}{strides}"
