"""--shape, --lane and --set, and the rerun command that is made of them."""

import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mkbench.errors import BadInput
from mkbench.judge.rerun import rerun_command
from mkbench.judge.verdict import FAIL, Problem
from mkbench.paths import KERNELS
from mkbench.record.types import Cell, Run
from mkbench.spec.loader import load_family
from mkbench.spec.narrow import Choice, cells_to_race
from mkbench.spec.sweep import Sweep, Variant, shape_text
from mkbench.spec.target import find_target, make_sweep

FAMILY = load_family(KERNELS / "w4a8").outline
KSR = make_sweep(find_target("ksr"), FAMILY, lambda shapes: None)
V2 = [f"v2 ksr={each}" for each in ("auto", 1, 2, 3, 4, 6, 8)]


def chosen(line, sweep=KSR):
    words = shlex.split(line)
    options = {"shapes": "--shape", "lanes": "--lane", "settings": "--set", "regimes": "--regime"}
    given = {k: [words[i + 1] for i, w in enumerate(words) if w == o] for k, o in options.items()}
    return cells_to_race(sweep, FAMILY, Choice(**given))


@pytest.mark.parametrize(
    ("line", "shapes"),
    [
        ("--shape 8:4096:512", ["8:4096:512"]),
        ("--shape 8x4Kx512", ["8:4096:512"]),
        ("--shape m=32", ["32:2048:4096", "32:1024:4096"]),
        ("--shape 'N=1K, m=8,32'", ["8:1024:4096", "32:1024:4096"]),
        ("--shape k=512 --shape m=16", ["8:4096:512", "16:4096:4096"]),
        ("--shape k=128,n=5,m=3", ["3:5:128"]),
    ],
)
def test_shapes(line, shapes):
    assert [*map(shape_text, chosen(line).shapes)] == shapes


@pytest.mark.parametrize(
    ("line", "variants", "baseline"),
    [
        ("", ["v1", *V2, "cublas"], "v1"),
        ("--lane v2", V2, "None"),
        ("--lane cublas --lane torch", ["cublas", "torch"], "None"),
        ("--set ksr=auto", ["v1", "v2 ksr=auto", "cublas"], "v1"),
        ("--set ksr=2,5", ["v1", "v2 ksr=2", "v2 ksr=5", "cublas"], "None"),
        ("--lane both --set KSR=auto --set ksr=3", ["v1", "v2 ksr=auto", "v2 ksr=3"], "v1"),
        ("--lane v2 --set ksr=2,pdl=off", ["v2 ksr=2 pdl=off"], "None"),
        ("--lane v1 --set tile=32", ["v1 tile=32"], "None"),
    ],
)
def test_lanes_and_knobs(line, variants, baseline):
    sweep = chosen(line)
    assert ([*map(str, sweep.variants)], str(sweep.baseline)) == (variants, baseline)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--shape m=7", "--shape: no shape of the sweep has m=7; to run a new one, add n, k"),
        ("--shape mm=8", "--shape: unknown shape field 'mm'; did you mean 'm'?"),
        ("--shape 8:4096", "--shape: the shape '8:4096' is not m:n:k"),
        ("--shape ''", "--shape: it must name some fields"),
        ("--lane v3", "--lane: unknown lane 'v3'"),
        ("--set krs=2", "--set: unknown knob 'krs'; did you mean 'ksr'?"),
        ("--set ksr", "--set: 'ksr' is not name=value"),
        ("--set ksr=two", "--set: ksr must be a whole number or auto, not 'two'"),
        ("--lane cublas --set ksr=2", "--set: unknown knob 'ksr'; there are none"),
        (f"--set ksr={'1,' * 6000}", "over the limit"),
    ],
)
def test_refusals(line, message):
    with pytest.raises(BadInput) as refusal:
        chosen(line)
    assert message in str(refusal.value)


KNOBS = st.fixed_dictionaries(
    {}, optional=dict(ksr=st.sampled_from(["auto", 1, 2]), tile=st.just(16), pdl=st.booleans())
)
VARIANTS = st.builds(Variant, st.sampled_from(["v1", "v2"]), KNOBS)
SHAPES = st.fixed_dictionaries(
    dict(m=st.integers(1, 2), n=st.just(1), k=st.just(128)),
    optional=dict(magnitude=st.floats(1e-25, 1e25)),
)


@given(st.lists(SHAPES, min_size=1, unique_by=str), st.lists(VARIANTS, min_size=1, unique=True))
def test_a_rerun_command_selects_its_cell_and_no_other(shapes, variants):
    fields = dict(name="it's mine", family="w4a8", served="v2", baseline=variants[0])
    sweep = Sweep(shapes=tuple(shapes), variants=tuple(variants), **fields)
    for variant in variants:
        subject = dict(family="w4a8", shape=shapes[0], lane=variant.lane, knobs=variant.knobs)
        command = rerun_command(
            Run(sweep=sweep), Problem(FAIL, "", Cell(status="wrong", **subject))
        )
        assert shlex.split(command)[:3] == ["mkbench", "sweep", "it's mine"]
        alone = chosen(command, sweep)
        assert (alone.shapes, alone.variants) == ((shapes[0],), (variant,))
