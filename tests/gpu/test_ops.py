"""The operators and exported C on a GPU: their bits, streams, graphs, threads and compiling."""

import copy
import gc
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from mkbench.kernels.gguf_gemm import fixtures as gguf_fixtures
from mkbench.kernels.w4a8 import fixtures as w4a8_fixtures
from mkbench.kernels.w4a8 import reference as w4a8_reference

import mkbench
from mkbench import BadInput, ops, same_top_k, within
from mkbench.formats.chunks import unpack_chunks
from mkbench.ops.served import SHORTCUTS
from mkbench.paths import KERNELS
from mkbench.runtime.card import card_at
from mkbench.spec.family import call_with
from mkbench.spec.loader import load_family
from mkbench.spec.table import Row, Table
from tests.examples import EXAMPLES
from tests.gpu.rig import Rig
from tests.operators import NAMES, arguments_of, fused_faults

CELLS = [
    ("w4a8", "v2", dict(m=8, n=4096, k=4096)),
    ("w4a8", "v2", dict(m=17, n=129, k=640)),
    ("nvfp4_gemv", "fast", dict(m=100, k=192, l=3)),
    ("topk", "sampled", dict(rows=6, n=16385)),
    ("gguf_gemm", "rowscale", dict(m=17, n=1024, k=4096, format="IQ4_XS", epilogue="bias")),
    ("gguf_moe", "rowscale", dict(m=64, n=640, k=2560, epilogue="swiglu", experts=16, top=4)),
]


def captured(run):
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = run()
    return graph, result


@pytest.fixture
def layer_with_scratch(tmp_path):
    """Its split-K reduction goes through global memory, by a table of winners."""
    gpu, layer = card_at(0).gpu, ops.Linear.from_float(torch.randn(256, 1024, device="cuda"))
    row = Row(gpu.name, gpu.sms, dict(m=8, n=256, k=1024), dict(ksr=2, fold="global"))
    (tmp_path / "won.json").write_text(Table("w4a8", "v2", (row,)).text())
    ops.use_winners(tmp_path / "won.json")
    yield layer
    ops.use_winners()


@pytest.mark.parametrize(("family", "lane", "shape"), CELLS)
def test_both_kinds_of_operator_give_the_served_lanes_bits(family, lane, shape):
    rig = Rig(KERNELS / family)
    case = rig.case(**shape)
    (served,), (own,) = (rig.outputs(case, each).values() for each in (lane, "op"))
    for got in (own, mkbench.op(family)(**case.inputs)):
        if family == "topk":  # whose order is not fixed
            got, served = got.sort().values, served.sort().values
        assert torch.equal(got.view(torch.uint8), served.view(torch.uint8))


def test_the_gguf_operator_launches_lane_decode_for_a_few_rows():
    rig = Rig(KERNELS / "gguf_gemm")
    case = rig.case(m=16, n=1024, k=4096, format="IQ4_XS", epilogue="bias")
    own, decode, staged = (rig.outputs(case, each)["y"] for each in ("op", "decode", "rowscale"))
    assert torch.equal(own, decode if rig.device.gpu.has_pdl else staged)
    assert not torch.equal(decode, staged)


def test_every_m_is_right(cli):
    shapes = [f"--shape={each}" for each in ("33:129:640", "97:1:128", "1001:129:16384")]
    result = cli("exact", "w4a8", "--lane", "op", *shapes, "--json")
    assert [cell["status"] for cell in result.json["cells"]] == ["ok"] * 3, result.out


@pytest.mark.parametrize("name", NAMES)
def test_opcheck_passes_and_the_cpu_agrees(name):
    operator, arguments = getattr(torch.ops.mkbench, name), arguments_of(name, "cuda")
    assert set(torch.library.opcheck(operator, arguments).values()) == {"SUCCESS"}
    moved = [each.cpu() if torch.is_tensor(each) else each for each in arguments]
    want = operator(*moved).double()
    assert (operator(*arguments).cpu() - want).norm() <= 2e-3 * want.norm()
    with pytest.raises(BadInput, match=r"is on cpu and \w+ on cuda:0"):
        operator(moved[0], *arguments[1:])


@pytest.mark.parametrize("name", NAMES)
def test_a_strided_or_misaligned_input_and_a_graph_give_the_same(name):
    operator, (first, *others) = getattr(torch.ops.mkbench, name), arguments_of(name, "cuda")
    want = operator(first, *others)
    shifted = first.new_empty(first.numel() + 1)[1:].view_as(first).copy_(first)
    for each in (shifted, first.mT.contiguous().mT):
        assert torch.equal(operator(each, *others), want)
    graph, got = captured(lambda: operator(first, *others))
    first.copy_(first.flip(0))
    graph.replay()
    assert torch.equal(got, operator(first, *others))


def test_a_layer_moves_saves_and_takes_any_sizes():
    on_cpu = ops.Linear.from_float(torch.randn(50, 200))
    layer, other = copy.deepcopy(on_cpu).to("cuda"), ops.Linear(200, 50, False, "cuda")
    other.load_state_dict(layer.state_dict())
    for leading in [(), (0,), (3, 5), (7, 9), (2, 100)]:
        x = torch.randn(*leading, 200).bfloat16()
        rows = torch.nn.functional.pad(x.view(-1, 200), (0, 56))
        want = w4a8_reference.product(rows, *unpack_chunks(on_cpu.chunks, 50), layer.alpha)
        with torch.autocast("cuda", torch.float16):
            y = other(x.cuda())
        assert y.shape == (*leading, 50) and torch.equal(y, layer(x.cuda()))
        assert within(y.view(-1, 50).cpu(), want["y"], want["bound"]) is None
    blocks = gguf_fixtures.blocks((64,), 512, "IQ2_S")
    assert torch.equal(ops.Linear.from_gguf(blocks).cuda().state_dict()["weight"].cpu(), blocks)


@pytest.mark.parametrize(
    ("leading", "k", "n"),
    [((), 4096, 4098), ((3, 5), 200, 50), ((32,), 2048, 1000), ((40,), 256, 64)],
)
def test_a_layer_adds_a_residual_or_applies_swiglu(leading, k, n):
    assert fused_faults("cuda", leading, k, n) == (None, None)


def test_top_k_needs_no_lengths_even_if_its_first_call_is_captured():
    scores = torch.randn(2, 3, 5000, device="cuda")
    graph, indices = captured(lambda: ops.top_k(scores, 512))
    scores.neg_()
    graph.replay()
    for k, got in ((512, indices), (7, ops.top_k(scores, 7))):
        assert same_top_k(got, scores.topk(k).indices, scores) is None


def test_streams_graphs_and_threads_that_run_at_once_share_no_scratch(layer_with_scratch):
    xs = torch.randn(6, 8, 1024, device="cuda").bfloat16()
    graphs = [captured(lambda x=x: [layer_with_scratch(x) for _ in range(50)]) for x in xs[:3]]
    wanted = [layer_with_scratch(x) for x in xs]
    torch.cuda.synchronize()

    def run(index):
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(50_000_000)  # so that all six have queued their work
            if index >= len(graphs):
                return [layer_with_scratch(xs[index]) for _ in range(50)]
            graphs[index][0].replay()
            return graphs[index][1]

    with ThreadPoolExecutor(len(xs)) as pool:
        results = [*pool.map(run, range(len(xs)))]
    torch.cuda.synchronize()
    assert all(torch.equal(y, want) for ys, want in zip(results, wanted, strict=True) for y in ys)
    leased = [t for lease in card_at(0).memory._leases.values() for t in lease.kept.values()]
    assert len({each.data_ptr() for each in leased if each.numel()}) >= len(graphs)


def test_a_graph_holds_only_the_kernels_and_hands_its_scratch_back(layer_with_scratch):
    from cuda.bindings import driver as cu

    x, memory = torch.randn(8, 1024, device="cuda").bfloat16(), card_at(0).memory
    for _ in range(20):
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph(keep_graph=True)):
            y = [layer_with_scratch(x) for _ in range(3)]
        graph.replay()
        assert cu.cuGraphGetNodes(graph.raw_cuda_graph())[2] == 3
        assert torch.equal(y[2], layer_with_scratch(x))
        del graph
    assert len(memory._leases) < 10


def test_a_thread_that_has_never_used_cuda_may_call():
    arguments = arguments_of("w4a8_gemm", "cuda")
    want = torch.ops.mkbench.w4a8_gemm(*arguments)
    with ThreadPoolExecutor(1) as pool:
        assert torch.equal(pool.submit(torch.ops.mkbench.w4a8_gemm, *arguments).result(), want)


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_inductor_compiles_them_whole(layer_with_scratch, mode):
    with torch.device("cuda"):
        dense = ops.Linear.from_gguf(gguf_fixtures.blocks((512,), 256, "Q8_0"), torch.randn(512))
        experts = ops.Experts.from_gguf(gguf_fixtures.blocks((4, 64), 512, "IQ2_S"))
        xs, ids = torch.randn(4, 8, 1024).bfloat16(), torch.randint(0, 4, (8, 2))

    def model(x):
        hidden = dense(layer_with_scratch(x * 2).float())
        return experts(hidden, ids), ops.top_k(hidden.repeat(1, 2), 512).remainder(512).sum(1)

    compiled = torch.compile(model, fullgraph=True, mode=mode)
    results = [[each.clone() for each in compiled(x)] for x in xs]
    for x, got in zip(xs, results, strict=True):
        assert all(map(torch.equal, got, model(x)))


@pytest.mark.parametrize(
    ("name", "lane", "shape"),
    [
        ("add_rmsnorm", None, dict(rows=7, columns=1000)),
        ("adamw", None, dict(tensors=3, largest=5000)),
        ("paged_kv", None, dict(tokens=64, pages=128)),
        ("tma_gemm", "kernel", dict(m=200, n=330, k=520)),
        ("tma_gemm", "launcher", dict(m=200, n=330, k=520)),
        ("triton_gemm", None, dict(m=64, n=128, k=256)),
        ("../kernels/nvfp4_gemm", None, dict(m=16, n=4096, k=4096)),
    ],
)
def test_any_lane_is_right_eagerly_compiled_and_in_a_graph(name, lane, shape):
    family, op = load_family(EXAMPLES / name).family, mkbench.op(EXAMPLES / name, lane)
    with torch.device("cuda"):
        given = family.inputs(**shape)
        before = {k: v.clone() if torch.is_tensor(v) else v for k, v in given.items()}
        want = call_with(family.reference, before)

    def check(got):
        got = got if isinstance(got, dict) else {next(iter(want)): got}
        assert family.check(got, want, before) is None
        for key in {*got} & {*given}:
            given[key].copy_(before[key])

    check(op(**given))
    torch.compiler.reset()
    check(torch.compile(lambda **given: op(**given), fullgraph=True, backend="aot_eager")(**given))
    graph, got = captured(lambda: op(**given))
    op = None  # the graph keeps what it needs
    gc.collect()
    graph.replay()
    check(got)


def test_weights_are_not_packed_into_a_graph():
    with torch.device("cuda"):
        given = w4a8_fixtures.random(8, 256, 1024)
    with pytest.raises(BadInput, match="once before capturing"), pytest.warns(UserWarning):
        captured(lambda: mkbench.op("w4a8")(**given))


@pytest.mark.parametrize(
    ("target", "compiler"),
    [
        (["ksr", "--shape", "m=32", "--shape", "8:4096:512"], "gcc"),
        (["w4a8", "--shape", "8:256:1024", "--set", "ksr=2", "--set", "fold=global"], "nvcc"),
        (["gguf_moe"], "gcc"),
        (["topk", "--shape", "rows=6,n=16385"], "gcc"),
        ([EXAMPLES / "tma_gemm", "--lane", "kernel", "--shape", "200:330:520"], "gcc"),
        ([EXAMPLES / "paged_kv"], "gcc"),
    ],
)
def test_exported_c_builds_alone_and_passes_its_test(cli, tmp_path, target, compiler):
    assert cli("export", *target, "--to", "out", "--test-all").code == 0
    folder = tmp_path / "out"
    build = [compiler, "-O2", *folder.glob("*.c"), "-o", "test", "-ldl"]
    subprocess.run(build, cwd=folder, check=True)
    done = subprocess.run(["./test"], cwd=folder, capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()[-1]) == (0, "PASS"), done


def test_a_call_that_recurs_is_replayed_and_still_follows_all_that_changes(monkeypatch):
    with torch.device("cuda"):
        dense = ops.Linear.from_gguf(gguf_fixtures.blocks((64,), 256, "Q8_0"), torch.randn(64))
        nvfp4, x = ops.Linear.from_float(torch.randn(256, 256)), torch.randn(2, 3, 256)
        experts = ops.Experts.from_gguf(gguf_fixtures.blocks((4, 32), 64, "Q8_0"))
        ids = torch.randint(0, 4, (2, 3, 2)).int()
    layers, before = [nvfp4, dense, experts], {*card_at(0).replays.ready}

    def model(nvfp4, dense, experts, x):
        return experts(dense(nvfp4(x.bfloat16()).float()), ids)

    for _ in range(200):
        model(*layers, x)
    assert len({*card_at(0).replays.ready} - before) >= 2 and all(
        id(each) in SHORTCUTS for each in layers
    )
    for change in (
        x.neg_,
        ids.zero_,
        dense.bias.neg_,
        lambda: setattr(dense, "bias", None),
        lambda: nvfp4.load_state_dict(
            ops.Linear.from_float(torch.randn(256, 256) * 9).state_dict()
        ),
    ):
        change()
        got = [model(*layers, x).cpu() for _ in range(3)]
        want = model(*copy.deepcopy(layers), x).cpu()
        assert all(torch.equal(each, want) for each in got)
    monkeypatch.setattr(
        "mkbench.runtime.replays.MOST_GRAPHS", kept := len(card_at(0).replays.ready)
    )
    for each in x.repeat(3, 1, 1, 1):
        assert all(torch.equal(model(*layers, each).cpu(), want) for _ in range(50))
    assert len(card_at(0).replays.ready) == kept
    with pytest.raises(RuntimeError, match="no backward pass"):
        nvfp4(x.bfloat16().requires_grad_()).sum().backward()
