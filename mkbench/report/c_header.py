"""Writes a table of winners as a header for C99 and C++, with all names escaped."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from mkbench.errors import BadInput
from mkbench.spec.steps import Value
from mkbench.spec.sweep import value_text
from mkbench.spec.table import Table

FIRST_LINE = "/* Written by `mkbench tune`. */"
_STRING = "const char*"


@dataclass(frozen=True)
class Column:
    name: str  # which is clear of every keyword and macro
    type: str
    literals: list[str]
    test: str  # whether a row holds the argument of this name


def c_header(table: Table) -> str:
    """Write the header. A winner that leaves some knob to the lane's rule gets no row."""
    knobs = [*dict.fromkeys(knob for row in table.rows for knob in row.knobs)]
    rows = [row for row in table.rows if knobs and len(row.knobs) == len(knobs)]
    if not rows:
        raise BadInput("--header: no winner has a value for each knob; give its step `knobs=`")
    fields = dict.fromkeys(name for row in rows for name in row.shape)
    if partial := [name for name in fields if any(name not in row.shape for row in rows)]:
        raise BadInput(f"--header: only some shapes have {partial[0]!r}; give it in all, or none")
    keys = [
        column("gpu_name", [row.gpu for row in rows]),
        column("gpu_sms", [row.sms or 0 for row in rows]),
        *(
            column(_identifier(f"shape_{name}"), [row.shape[name] for row in rows])
            for name in fields
        ),
    ]
    columns = [
        *keys,
        *(column(_identifier(f"knob_{k}"), [row.knobs[k] for row in rows]) for k in knobs),
    ]
    if len({each.name for each in columns}) < len(columns):
        raise BadInput("--header: two fields or knobs would have the same name in C")
    name = _identifier(f"mkbench_{table.family}_{table.lane}")
    values = zip(*(each.literals for each in columns), strict=True)
    lines = [
        FIRST_LINE,
        f"#ifndef {name.upper()}_H",
        f"#define {name.upper()}_H",
        "",
        "#include <stddef.h>",
        "#include <string.h>",
        "",
        "typedef struct {",
        *(f"  {each.type} {each.name};" for each in columns),
        f"}} {name}_row;",
        "",
        f"static const {name}_row {name}_rows[] = {{",
        *(f"    {{{', '.join(each)}}}," for each in values),
        "};",
        "",
        "/* The winner, or NULL where this GPU and shape were not measured. */",
        f"static inline const {name}_row* {name}_find(",
        f"    {', '.join(f'{key.type} {key.name}' for key in keys)}) {{",
        f"  for (size_t i = 0; i < {len(rows)}; ++i) {{",
        f"    const {name}_row* row = &{name}_rows[i];",
        "    if (" + " &&\n        ".join(key.test for key in keys) + ")",
        "      return row;",
        "  }",
        "  return NULL;",
        "}",
        "",
        "#endif",
    ]
    return "\n".join(lines) + "\n"


def column(name: str, values: Sequence[Value]) -> Column:
    if any(isinstance(value, str) for value in values):
        kind, literals = _STRING, [string_literal(value_text(value)) for value in values]
    elif any(isinstance(value, float) for value in values):
        kind, literals = "double", [repr(float(value)) for value in values]
    else:
        wide = any(abs(int(value)) >= 2**31 for value in values)
        kind, literals = "long long" if wide else "int", [str(int(value)) for value in values]
    test = f"strcmp(row->{name}, {name}) == 0" if kind == _STRING else f"row->{name} == {name}"
    return Column(name, kind, literals, test)


def _identifier(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", text)


def string_literal(text: str) -> str:
    """Quote a C string. It uses octal escapes, since a hex one would take in following digits."""
    data = text.encode(errors="replace")
    plain = (chr(b) if 32 <= b < 127 and b not in b'"\\?' else f"\\{b:03o}" for b in data)
    return f'"{"".join(plain)}"'
