"""Each name that a released family could import is there, and takes the calls that it took."""

import inspect
import pkgutil
import re
from ast import literal_eval

import pytest

import mkbench
from tests.released import RELEASED, frozen
from tests.released.surface import broken, lanes_of, outlines

# A line is "module:name", "module:name = value" or "module:name(parameters)".
LINES = (RELEASED / "names.txt").read_text().splitlines()
NAMES = [re.fullmatch(r"([\w.:]+)(?: = (.*)|\((.*)\))?", line).groups() for line in LINES]


def find(name):
    """A dataclass's field is no attribute of the class unless it has a default."""
    owner, dot, attribute = name.rpartition(".")
    if dot and ":" in owner:
        fields = getattr(pkgutil.resolve_name(owner), "__dataclass_fields__", {})
        if attribute in fields:
            return fields[attribute]
    return pkgutil.resolve_name(name)


def broken_parameters(released, today):
    """List the parameters that would make an old call fail, or mean something else."""
    old, new = (dict(inspect.signature(each).parameters) for each in (released, today))

    def keeps(was, now):
        in_place = was.kind >= was.KEYWORD_ONLY or [*new].index(now.name) == [*old].index(was.name)
        any_default = was.default is ... and now.default is not now.empty
        has_default = any_default or was.default in (was.empty, now.default)
        return now.kind in (was.kind, was.POSITIONAL_OR_KEYWORD) and in_place and has_default

    required = [name for name, now in new.items() if name not in old and now.default is now.empty]
    return required + [name for name in old if name not in new or not keeps(old[name], new[name])]


def with_parameters(text):
    return eval(f"lambda {text}: None")


def test_every_name_has_its_value_or_its_parameters():
    for name, value, parameters in NAMES:
        found = find(name)
        if value is not None:
            assert found == literal_eval(value), name
        if parameters is not None:
            assert not broken_parameters(with_parameters(parameters), found), name


def test_all_still_lists_what_it_listed():
    listed = {match[1] for line in LINES if (match := re.match(r"mkbench:([a-zA-Z]\w*)", line))}
    assert len(listed) == 18 and listed <= set(mkbench.__all__)


@pytest.mark.parametrize(
    ("today", "faults"),
    [
        ("a, b=1, more=2, *, c=..., extra=3", []),
        ("a=0, b=1, c=None", []),
        ("renamed, b=1, *, c=3", ["renamed", "a"]),
        ("a, more=2, b=1, *, c=3", ["b"]),
        ("a, *, b=1, c=3", ["b"]),
        ("a, b=2, *, c", ["b", "c"]),
        ("a, b=1, *, c=3, needed", ["needed"]),
    ],
)
def test_only_a_change_that_breaks_a_call_counts(today, faults):
    assert broken_parameters(*map(with_parameters, ("a, b=1, *, c=...", today))) == faults


def test_the_shipped_families_keep_their_fields_lanes_and_knobs():
    assert not broken(frozen("lanes.json"), lanes_of(outlines()))
