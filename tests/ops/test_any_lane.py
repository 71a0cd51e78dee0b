"""mkbench.op on the CPU, where a lane of Calls runs itself and any other runs as its reference."""

import gc
import random
import weakref

import pytest
import torch

import mkbench
from mkbench import BadInput, Call, Family, InOut, Out, Scratch, once_per_input
from mkbench.spec.family import call_with
from mkbench.spec.gpu import NOMINAL
from mkbench.spec.loader import load_family
from mkbench.spec.table import Row, Table
from tests.examples import EXAMPLES
from tests.support import write_family

PLANNED, PACKED = [], []


@once_per_input
def doubled(w):
    PACKED.append(weakref.ref(made := 2 * w))
    return made


def product(gpu, x, w, scale, *, extra: int = 0):
    PLANNED.append((len(x), x.device))

    def run(x, w, y):
        y.copy_(x.view(-1, len(w)) @ w * (scale / 2) + extra)

    return [Call(run, (x, doubled(w), Out("y", (len(x), w.shape[1]), x.dtype)))]


def inputs(m, n, k, dtype="float32"):
    x = torch.randn(m, k, dtype=getattr(torch, dtype))
    return dict(x=x, w=torch.randn(n, k, dtype=x.dtype).T, scale=1.0)


def family_of(lane=product, inputs=inputs, **more):
    PLANNED.clear(), PACKED.clear()
    shapes = [dict(m=4, n=4, k=4), dict(m=4, n=4, k=4, dtype="float64")]
    return Family(
        shapes=shapes, inputs=inputs, reference=dict, check=print, lanes=dict(a=lane), **more
    )


def test_it_plans_once_for_each_shape_and_packs_once_for_each_weight():
    op, w = mkbench.op(family_of()), torch.randn(5, 3)
    op(torch.randn(1, 5), w, 1.0)
    PLANNED.clear()
    for m in (2, 1, 2, 7, 2):
        x = torch.randn(5, m).T
        torch.testing.assert_close(op(x, w, scale=1.0), x @ w)
    assert [(m, each.type) for m, each in PLANNED] == [(2, "cpu"), (7, "cpu")] and len(PACKED) == 1
    torch.testing.assert_close(op(x, w, 3.0), x @ w * 3)


@pytest.mark.parametrize("on_device", [False, True])
def test_it_follows_a_weight_that_changes_and_holds_nothing_that_is_gone(on_device):
    op, x, w = mkbench.op(family_of(on_device=on_device)), torch.randn(2, 5), torch.randn(3, 5).T
    op(x, w, 1.0)
    torch.testing.assert_close(op(x, w.neg_(), 1.0), x @ w)
    gc.collect()
    assert [each() is None for each in PACKED] == [True, False]
    held = [weakref.ref(each.untyped_storage()) for each in (x, w)]
    del x, w
    gc.collect()
    assert [each() for each in (*held, *PACKED)] == [None] * 4


def test_a_weight_that_a_calls_function_holds_is_followed_too():
    def lane(gpu, x, w):
        return [Call(lambda x: x @ w, (x,), returns=Out("y", (len(x), w.shape[1]), x.dtype))]

    op, x = mkbench.op(family_of(lane, hot=("x",))), torch.randn(2, 5)
    for w in torch.randn(2, 5, 3):
        torch.testing.assert_close(op(x, w), x @ w)


def test_scratch_lasts_and_an_inout_of_the_lanes_own_starts_anew():
    def lane(gpu, x):
        def run(row, calls, total, count):
            total += row
            count.copy_(calls.add_(1))

        total = InOut("total", x.new_zeros(x.shape[1]))
        return [Call(run, (x[1], Scratch("calls", 1, x.dtype), total, Out("count", 1, x.dtype)))]

    op = mkbench.op(family_of(lane))
    for calls, x in enumerate(torch.randn(3, 2, 4), 1):
        got = op(x)
        assert got["count"] == calls and torch.equal(got["total"], x[1])


def test_an_input_is_given_the_strides_that_the_family_draws():
    def lane(gpu, w):
        return [Call(lambda w: torch.tensor(w.stride()), (w,), returns=Out("y", 2, torch.int64))]

    assert mkbench.op(family_of(lane))(w=torch.ones(5, 3)).tolist() == [1, 5]


@pytest.mark.parametrize("looks_at_its_data", [False, True])
def test_what_the_family_would_not_draw_is_refused_and_no_generator_moves(looks_at_its_data):
    def drawn(m, n, k, dtype="float32"):
        made = inputs(m, n, k, dtype)
        return made | dict(scale=float(made["x"].max()) if looks_at_its_data else random.random())

    def validate(m):
        if m > 9:
            raise ValueError("m is at most 9")

    op, x, w = (
        mkbench.op(family_of(inputs=drawn, validate=validate)),
        torch.ones(2, 5),
        torch.ones(5, 3),
    )
    before = random.getstate(), torch.get_rng_state().tolist()
    assert op(x.double(), w.double(), 1.0).dtype == torch.float64
    assert before == (random.getstate(), torch.get_rng_state().tolist())
    for call, cause in (
        (lambda: op(x, w[1:], 1.0), r"w must be float32 \[5, 3\], not float32 \[4, 3\]"),
        (lambda: op(x.half(), w, 1.0), r"x must be float32 \[2, 5\], not float16"),
        (lambda: op(x, [w], 1.0), "takes tensors, numbers"),
        (lambda: op(x, w.to("meta"), 1.0), "x is on cpu and w on meta"),
        (lambda: op(x.repeat(5, 1), w, 1.0), "m is at most 9"),
        (lambda: op(x, w), "'scale'"),
        (lambda: op(x, w, 1.0, 2.0), "takes x, w, scale, and each of them once"),
        (lambda: op(x, w, scale=1.0, extra=1), "extra is a knob"),
        (lambda: op(x, w, scale=1.0, sacle=1), "no input sacle"),
    ):
        with pytest.raises(BadInput, match=cause):
            call()


def test_it_takes_the_winners_of_this_gpu_and_shape_unless_told_otherwise(tmp_path):
    source = """
        def fill(gpu, x, *, value: int = 0):
            return [Call(lambda x: x + value, (x,), returns=Out("y", x.shape, x.dtype))]

        def inputs(rows, heads):
            return dict(x=torch.ones(rows + 1, 8 * heads))

        FAMILY = Family(
            shapes=[dict(rows=1, heads=1)], inputs=inputs, reference=dict, check=print,
            lanes=dict(fill=fill),
        )
    """
    folder, gpu = write_family(tmp_path, source), NOMINAL["sm_90a"]
    rows = [Row(gpu.name, gpu.sms, dict(rows=2, heads=h), dict(value=h)) for h in (3, 4)]
    other = Row("another", gpu.sms, dict(rows=2, heads=5), dict(value=5))
    (tmp_path / "won.json").write_text(Table("family", "fill", (*rows, other)).text())

    def values(**options):
        op = mkbench.op(folder, **options)
        return [int(op(torch.zeros(3, 8 * heads)).max()) for heads in (3, 4, 5)]

    assert values() == [0, 0, 0] and values(table=tmp_path / "won.json") == [3, 4, 0]
    with pytest.raises(BadInput, match="for lane fill of family, and not for lane v2 of w4a8"):
        mkbench.op("w4a8", table=tmp_path / "won.json")
    with pytest.raises(BadInput, match="which no operator launches"):
        mkbench.ops.use_winners(tmp_path / "won.json")
    (tmp_path / "won.json").rename(folder / "winners.json")
    assert values() == [3, 4, 0] and values(value=7) == [7, 7, 7]


@pytest.mark.parametrize(
    ("arguments", "knobs", "cause"),
    [
        (["w4a9"], {}, "did you mean 'w4a8'"),
        (["w4a8", "v3"], {}, "unknown lane 'v3'"),
        (["w4a8"], dict(krs=2), "did you mean 'ksr'"),
        (["ksr"], dict(ksr="2"), "ksr is int or auto, not '2'"),
        (["w4a8"], dict(table="nowhere.json"), "there is no table"),
    ],
)
def test_a_wrong_name_is_refused_at_once(arguments, knobs, cause):
    with pytest.raises(BadInput, match=cause):
        mkbench.op(*arguments, **knobs)


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("add_rmsnorm", dict(rows=5, columns=64)),
        ("adamw", dict(tensors=2, largest=100)),
        ("paged_kv", dict(tokens=5, pages=3)),
        ("tma_gemm", dict(m=20, n=32, k=64)),
        ("../kernels/w4a8", dict(m=3, n=20, k=256)),
        ("../kernels/topk", dict(rows=2, n=3000)),
        ("../kernels/nvfp4_gemm", dict(m=3, n=20, k=64)),
        ("../kernels/gguf_moe", dict(m=3, n=20, k=256, experts=4, top=2)),
    ],
)
@pytest.mark.parametrize("lane", [None, "torch"])
def test_real_families_pass_their_own_check_compiled_whole(name, shape, lane):
    family, op = load_family(EXAMPLES / name).family, mkbench.op(EXAMPLES / name, lane)
    given = family.inputs(**shape)
    before = {k: v.clone() if torch.is_tensor(v) else v for k, v in given.items()}
    torch.compiler.reset()
    got = torch.compile(lambda **given: op(**given), fullgraph=True, backend="aot_eager")(**given)
    want = call_with(family.reference, before)
    got = got if isinstance(got, dict) else {next(iter(want)): got}
    assert family.check(got, want, before) is None
    assert all(got[name] is given[name] for name in {*got} & {*given})


def test_the_operator_of_a_lane_that_writes_in_place_passes_opcheck():
    from mkbench.ops.traced import defined, signature_of

    given = load_family(EXAMPLES / "add_rmsnorm").family.inputs(rows=5, columns=64)
    op = mkbench.op(EXAMPLES / "add_rmsnorm")
    name, *_ = defined(op.key, signature_of(given))
    results = torch.library.opcheck(getattr(torch.ops.mkbench, name), tuple(given.values()))
    assert set(results.values()) == {"SUCCESS"}


def test_the_harness_catches_temporary_scratch_that_is_read_before_it_is_written(cli, tmp_path):
    source = """
        def lane(gpu, x, *, temporary: bool = False):
            def run(x, sums, y):
                y.copy_(sums.add_(x))
                sums.zero_()

            sums = Scratch("sums", x.shape, x.dtype, temporary=temporary)
            return [Call(run, (x, sums, Out("y", x.shape, x.dtype)))]

        FAMILY = Family(
            shapes=[dict(n=64)], inputs=lambda n: dict(x=torch.randn(n)), lanes=dict(torch=lane),
            reference=lambda x: dict(y=x),
            check=lambda got, want, _: same_bits(got["y"], want["y"]),
        )
    """
    arguments = ("exact", write_family(tmp_path, source), "--device", "cpu", "--set")
    assert [cli(*arguments, f"temporary={each}").code for each in ("off", "on")] == [0, 1]


def test_a_call_like_the_last_takes_a_shortcut_that_misses_no_change():
    op, x, w = mkbench.op(family_of()), torch.randn(4, 4), torch.randn(4, 4).T
    shifted = torch.randn(17)[1:].view(4, 4)
    for change in (
        lambda: (x.T, w, 1.0),
        lambda: (shifted, w, 1.0),
        lambda: (x[:2], w, 1.0),
        lambda: (x, w, 2.0),
        lambda: (x, -w, 1.0),
        lambda: (x, w.neg_(), 1.0),
    ):
        for _ in range(3):
            op(x, w, 1.0)
        assert op._last.again((x, w, 1.0), {})
        other = change()
        assert not op._last.again(other, {})
        torch.testing.assert_close(op(*other), other[0] @ other[1] * other[2])
