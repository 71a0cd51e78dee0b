import pytest

from mkbench.device.cuda import CudaDevice
from mkbench.errors import CannotJudge
from mkbench.supervisor.sanitizer import find_sanitizer
from tests.gpu.test_faults import FAULTS, cells_of
from tests.gpu.test_shortcuts import SHORTCUTS
from tests.support import write_sweep


@pytest.fixture(autouse=True)
def needs_the_sanitizer():
    try:
        find_sanitizer()
    except CannotJudge as absent:
        pytest.skip(str(absent))


@pytest.mark.parametrize("tool", ["memcheck", "initcheck", "synccheck"])
def test_both_w4a8_lanes_are_clean(cli, tmp_path, tool):
    """Both split-K reductions, one warp and several on a k block, a pipeline that wraps, ragged m
    and n, and a v1 whose blocks take several units.
    """
    tiles = [dict(ksr=2, tile=256), dict(ksr=1, tile=48), dict(ksr=3, tile=16)]
    v2 = [{}, *tiles[:2], dict(ksr=3), dict(ksr=5, fold="global")]
    lanes = [{"v2": each} for each in v2] + [{"v1": each} for each in [{}, *tiles]]
    shapes = ["8:1001:1024", "32:127:4096", "17:129:640"]
    sweep = write_sweep(tmp_path, "w4a8", shapes=shapes, lanes=lanes, baseline="v1")
    result = cli("exact", sweep, "--lane", "both", "--sanitize", tool, "--json")
    assert result.code == 0, result.json["problems"]
    assert [tool in cell["checks"] for cell in result.json["cells"]] == [True] * 27


@pytest.mark.parametrize(
    ("lane", "knobs"),
    [("v2", dict(ksr=3, fold="cluster")), ("v2", dict(ksr=2, fold="global")), ("v1", dict(ksr=3))],
    ids=["cluster", "global", "v1"],
)
def test_w4a8_has_no_race_on_a_small_shape(cli, tmp_path, lane, knobs):
    sweep = write_sweep(tmp_path, "w4a8", shapes=["17:129:640"], lanes={lane: knobs})
    result = cli("exact", sweep, "--lane", lane, "--sanitize", "racecheck", "--json")
    assert result.code == 0, result.json["problems"]
    assert {"racecheck" in cell["checks"] for cell in result.json["cells"]} == {True}


@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
@pytest.mark.parametrize(
    "shape",
    [
        dict(rows=2, n=40001, scores="nan"),
        dict(rows=3, n=16385, k=2048, dtype="bf16"),
        dict(rows=3, n=4001, k=512, dtype="fp16"),
    ],
    ids=lambda shape: str(shape["n"]),
)
def test_both_topk_lanes_are_clean(cli, tmp_path, tool, shape):
    """Short rows, and a pipeline that wraps. The fixtures lead into every fallback."""
    forms = [dict(p2_warp_redundant=each, p4_warp_redundant=each) for each in (True, False)]
    lanes = [{"sampled": dict(cluster=[1, 4])}, *({"gvr": f | dict(cluster=[1, 4])} for f in forms)]
    sweep = write_sweep(tmp_path, "topk", shapes=[shape], lanes=lanes)
    chosen = ("--lane", "sampled", "--lane", "gvr", "--repeat", "2")
    result = cli("exact", sweep, *chosen, "--sanitize", tool, "--json")
    assert result.code == 0, result.json["problems"]
    assert {tool in cell["checks"] for cell in result.json["cells"]} == {True}


CELLS = dict(
    nvfp4_gemv=dict(
        shapes=["100:192:3", "129:1088:2", "161:40000:1"],
        lanes=[{"fast": {}}, {"lut": dict(rows_per_warp=[1, 4], vec_bytes=[16, 32])}],
    ),
    nvfp4_gemm=dict(
        shapes=["33:257:1056"],
        lanes=[
            {"dispatch": {}},
            {"dispatch": dict(swap_ab=True, tile_m=[8, 48], tile_n=128, tile_k=128, ksr=[1, 3])},
            {"dispatch": dict(swap_ab=False, tile_m=64, tile_n=64, tile_k=256, ksr=[1, 2])},
        ],
    ),
    gguf_gemm=dict(
        shapes=[
            dict(m=259, n=385, k=1280, format=["Q5_K", "Q6_K", "IQ4_XS", "IQ2_S"]),
            dict(m=33, n=33, k=1056, format="Q8_0", epilogue=["bias", "residual"]),
            dict(m=2100, n=1000, k=416, format="Q5_0", epilogue="swiglu"),
        ],
        lanes=[
            {"rowscale": dict(tile_m=256, tile_n=128, ksr=1)},
            {"rowscale": dict(tile_m=128, tile_n=128, ksr=2)},
            {"raw": dict(tile_m=64, tile_n=64, ksr=1, wgmma=False)},
        ],
    ),
    gguf_moe=dict(
        shapes=[
            dict(m=70, n=200, k=1280, format=["Q5_K", "Q6_K", "IQ2_S"], experts=40, top=3),
            dict(m=70, n=200, k=256, format="IQ4_XS", epilogue="swiglu", experts=150, top=9),
            dict(m=9, n=33, k=416, format=["Q8_0", "Q5_0"], epilogue="residual", x_per="slot"),
        ],
        lanes=[{"rowscale": {}}, {"rowscale": dict(tile_m=128, tile_n=128, ksr=2)}],
    ),
)


@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
@pytest.mark.parametrize("family", CELLS)
def test_the_nvfp4_and_gguf_lanes_are_clean(cli, tmp_path, tool, family):
    """Ragged edges, pipelines that wrap, both kinds of product, and split-K."""
    cells = CELLS[family]
    chosen = {f"--lane={name}" for each in cells["lanes"] for name in each}
    sweep = write_sweep(tmp_path, family, **cells)
    result = cli("exact", sweep, *chosen, "--repeat", "2", "--sanitize", tool, "--json")
    assert result.code == 0, result.json["problems"]
    assert {tool in cell["checks"] for cell in result.json["cells"]} == {True}


@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
def test_a_fused_decode_step_is_clean(cli, tmp_path, tool):
    """At batch 1 its last product is the one for a single row."""
    sizes = dict(context=100, layers=1, hidden=2048, heads=2, kv_heads=1, mlp=128, vocab=2101)
    sweep = write_sweep(tmp_path, "decode", shapes=[dict(sizes, batch=[1, 9])])
    result = cli("exact", sweep, "--repeat", "2", "--sanitize", tool, "--json")
    assert result.code == 0, result.json["problems"]
    assert {tool in cell["checks"] for cell in result.json["cells"]} == {True}


@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
def test_the_gguf_decode_lane_is_clean(cli, tmp_path, tool):
    """A pipeline that wraps, a table, slices that wait for each other, and blocks with no unit."""
    shapes = ["9:1000:9472:IQ4_XS:swiglu", "1:33:1056:Q8_0:residual"]
    sweep = write_sweep(tmp_path, "gguf_gemm", shapes=shapes, lanes=["decode"])
    result = cli("exact", sweep, "--lane=decode", "--repeat=2", "--sanitize", tool, "--json")
    assert result.code == 0, result.json["problems"]
    assert {tool in cell["checks"] for cell in result.json["cells"]} == {True}


@pytest.mark.parametrize(
    ("tool", "lane", "finding"),
    [
        ("memcheck", "writes_past_the_end", "Invalid __global__ write of size 4 bytes"),
        ("racecheck", "missing_barrier", "Race reported between"),
        ("initcheck", "adds_to_its_output", "Uninitialized __global__ memory read"),
        ("synccheck", "bad_warp_mask", "Barrier error detected"),
    ],
)
def test_a_finding_goes_to_its_own_cell(real_cli, tmp_path, tool, lane, finding):
    lanes = {"edited_header": {}, lane: dict(planted=[True, False])}
    sweep = write_sweep(tmp_path, str(FAULTS), shapes=["3:512"], lanes=lanes)
    result = real_cli(
        "exact", sweep, "--lane", "edited_header", "--lane", lane, "--sanitize", tool, "--json"
    )
    cells = cells_of(result)
    assert (result.code, result.json["complete"]) == (1, True)
    assert f"{tool}: {finding}" in cells[lane, True]["detail"]
    assert " at faults.cu:" in cells[lane, True]["detail"]
    for clean in (cells["edited_header", False], cells[lane, False]):
        assert clean["status"] == "ok" and tool in clean["checks"]


@pytest.mark.parametrize("exclusive", [False, True])
def test_plain_exact_finds_a_race_on_the_smallest_shape(cli, tmp_path, monkeypatch, exclusive):
    """A card cannot be made exclusive from here, so only the workers' taking turns is real."""
    monkeypatch.setattr(CudaDevice, "is_exclusive", lambda self: exclusive)
    lanes = dict(races=dict(barrier=[False, True]))
    sweep = write_sweep(tmp_path, SHORTCUTS, shapes=["16:64", "8:64", "24:64"], lanes=lanes)
    result = cli("exact", sweep, "--lane", "races", "--json", MKBENCH_NO_RACECHECK=None)
    cells = {(c["shape"]["n"], c["knobs"]["barrier"]): c for c in result.json["cells"]}
    assert "racecheck: Race reported between" in cells.pop((8, False))["detail"]
    assert [key for key, cell in cells.items() if "racecheck" in cell["checks"]] == [(8, True)]
    assert [cell["status"] for cell in cells.values()] == ["ok"] * 5
