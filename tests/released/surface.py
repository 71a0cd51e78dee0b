"""Describes commands, families, sweeps and JSON in the form that the frozen files have."""

import click

from mkbench.paths import builtin_families
from mkbench.record.types import short_hash
from mkbench.spec.loader import load_family
from mkbench.spec.target import find_target, make_sweep, with_exact_cells

# Objects whose keys are data, such as the names of knobs, and no part of the format.
_DATA = {"code", "shape", "shapes", "knobs", "defaults", "lanes", "lane_notes", "stalls", "data"}
_ASKED = (
    "shapes",
    "variants",
    "served",
    "baseline",
    "regimes",
    "threshold",
    "known_slower",
    "seed",
)


def flags_of(command, words="mkbench"):
    """Map "mkbench sweep --device" and the like to what each accepts. Arguments go by position."""
    context = click.Context(command)
    flags = {words: {}}
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    for each in command.params:
        default = each.to_info_dict()["default"]
        described = dict(
            default="" if default is None or default is False or default == [] else str(default),
            choices=[*getattr(each.type, "choices", ())],
            required=each.required,
            values=0 if getattr(each, "is_flag", False) else each.nargs,
            repeats=each.multiple,
        )
        for name in [f"#{arguments.index(each) + 1}"] if each in arguments else each.opts:
            flags[f"{words} {name}"] = {key: value for key, value in described.items() if value}
    for name in getattr(command, "commands", ()):
        flags |= flags_of(command.get_command(context, name), f"{words} {name}")
    return flags


def outlines():
    return {name: load_family(folder).outline for name, folder in builtin_families().items()}


def lanes_of(families):
    """Map "w4a8 m", "w4a8 lane v2" and "w4a8 lane v2 ksr" to their defaults and choices."""

    def describe(prefix, fields):
        return {
            f"{prefix} {name}": dict(default=each.default, choices=[*each.choices])
            for name, each in fields.items()
        }

    found = {}
    for name, family in families.items():
        found |= describe(name, family.fields)
        for lane, each in family.lanes.items():
            found |= {f"{name} lane {lane}": {}} | describe(f"{name} lane {lane}", each.knobs)
    return found


def sweep_of(path, families):
    """Count a sweep file's cells, with and without `exact:`, and hash what it asks for."""
    target = find_target(str(path))
    timed = make_sweep(target, families[target.folder.name], lambda shapes: None)
    both = [each.to_json() for each in (timed, with_exact_cells(timed))]
    return dict(
        shapes=[len(each["shapes"]) for each in both],
        variants=[len(each["variants"]) for each in both],
        hash=short_hash([each[key] for each in both for key in _ASKED]),
    )


def broken(released, today):
    """List what has gone or changed. There may be more choices, and less may be required."""

    def rest(described):
        return {k: v for k, v in described.items() if k not in ("choices", "required")}

    def keeps(old, new):
        has_choices = set(old.get("choices", ())) <= set(new.get("choices", ()))
        return has_choices and new.get("required", 0) <= old.get("required", 0)

    return [
        f"{name}: {old} has become {new}"
        for name, old in released.items()
        if (new := today.get(name)) is None or rest(old) != rest(new) or not keeps(old, new)
    ]


def keys_of(document, path=""):
    """List each key of a JSON document by its path, such as "cells.launches.kernel"."""
    if isinstance(document, list):
        return {key for each in document for key in keys_of(each, path)}
    if not isinstance(document, dict):
        return set()
    inner = (keys_of(each, f"{path}{key}.") for key, each in document.items() if key not in _DATA)
    return {path + key for key in document}.union(*inner)
