from dataclasses import replace

import gguf
import pytest
import torch
import yaml

from mkbench.formats.gguf_blocks import FORMATS
from mkbench.paths import KERNELS, SWEEPS
from mkbench.spec.gpu import NOMINAL
from mkbench.spec.sweep import Variant
from tests.support import write_sweep

CHECKS = {"exact sums", "random data", "10 launches agree", "a late producer"}
STAGINGS = ["raw", "prescale", "rowscale"]
SHAPES = dict(
    gguf_gemm=dict(m=130, n=257, k=1280, format="Q6_K"),
    gguf_moe=dict(m=70, n=200, k=768, format="IQ4_XS", routing="skewed", experts=40, top=3),
)


@pytest.fixture(scope="module")
def rigs():
    from tests.gpu.rig import Rig

    return {name: Rig(KERNELS / name) for name in SHAPES}


@pytest.mark.parametrize("sweep", ["prefill-small", "moe"])
@pytest.mark.parametrize("format", FORMATS)
def test_every_kind_of_tile_is_right_on_the_edge_shapes(cli, tmp_path, sweep, format):
    """Timing the sweep checks its own shapes, whose references take minutes on a shared card."""
    shipped = yaml.safe_load((SWEEPS / f"{sweep}.yaml").read_text())
    edges = write_sweep(tmp_path, **shipped | dict(shapes=shipped["exact"]["shapes"]))
    result = cli("exact", edges, f"--shape=format={format}", "--json")
    assert result.code == 0, result.json["problems"]
    ran = [cell for cell in result.json["cells"] if cell["status"] != "unsupported"]
    assert all(cell["status"] == "ok" and set(cell["checks"]) >= CHECKS for cell in ran)
    assert not any(cell.get("warnings") for cell in ran)
    assert {cell["shape"]["format"] for cell in ran} == {format} and len(ran) >= 8


@pytest.mark.parametrize("shard", range(1, 5))
def test_lane_decode_is_right_on_the_edge_shapes(cli, tmp_path, shard):
    shapes = yaml.safe_load((SWEEPS / "gguf-decode.yaml").read_text())["exact"]["shapes"]
    edges = write_sweep(tmp_path, "gguf_gemm", shapes=shapes, lanes=["decode"])
    result = cli("exact", edges, "--lane=decode", f"--shard={shard}/4", "--json")
    assert result.code == 0, result.json["problems"]
    cells = result.json["cells"]
    assert len(cells) >= 7
    assert all(cell["status"] == "ok" and set(cell["checks"]) >= CHECKS for cell in cells)


@pytest.mark.parametrize(("m", "nan_row"), [(2, 0), (2, 1), (7, 5), (13, 5)])
def test_lane_decode_takes_rows_of_any_size_and_keeps_a_nan_in_its_row(rigs, m, nan_row):
    rig = rigs["gguf_gemm"]
    case = rig.case(**SHAPES["gguf_gemm"] | dict(m=m))
    x = case.inputs["x"] * torch.logspace(-30, 30, m, device="cuda")[:, None]
    x[nan_row, 700] = torch.nan
    case = case.with_input("x", x)
    got = rig.outputs(case, "decode")
    assert case.fault(rig.family.lane("decode"), got) is None
    assert got["y"].isnan().any(1).nonzero().tolist() == [[nan_row]]


@pytest.mark.parametrize("family", SHAPES)
@pytest.mark.parametrize("format", FORMATS)
def test_the_identity_gives_back_the_gguf_package_s_weights(rigs, family, format):
    rig, k = rigs[family], 512
    routed = dict(experts=3, top=1) if family == "gguf_moe" else {}
    case = rig.case(m=k, n=300, k=k, format=format, **routed)
    case = case.with_input("x", torch.eye(k, device="cuda").view_as(case.inputs["x"]))
    stored = case.inputs["w"].flatten(-2).cpu().numpy()
    want = torch.from_numpy(gguf.dequantize(stored, FORMATS[format].type)).cuda()
    want = want[case.inputs["ids"][:, 0].long(), :, range(k)] if routed else want.T
    got = rig.outputs(case, "rowscale")["y"].view_as(want)
    if format in ("Q8_0", "Q5_0", "Q4_0", "MXFP4"):
        assert torch.equal(got, want.half().float())
    else:  # two roundings, with mins of terms that may cancel
        size = want.abs().max() if FORMATS[format].middle else want.abs()
        assert ((got - want).abs() <= 2.001 * 2**-11 * size + 2**-25).all()


@pytest.mark.parametrize("family", SHAPES)
@pytest.mark.parametrize(
    ("magnitude", "right"),
    [
        (1e-20, ["rowscale"]),
        (1.0, STAGINGS),
        (65504.0, STAGINGS),
        (91000.0, ["prescale", "rowscale"]),
        (1e5, ["prescale", "rowscale"]),
        (4e6, ["prescale", "rowscale"]),
        (4.2e6, ["rowscale"]),
        (1e20, ["rowscale"]),
    ],
)
def test_each_staging_is_right_only_within_its_window(rigs, family, magnitude, right):
    rig = rigs[family]
    case = rig.case(**SHAPES[family], magnitude=magnitude)
    faults = {lane: case.fault(rig.family.lane(lane), rig.outputs(case, lane)) for lane in STAGINGS}
    assert [lane for lane in STAGINGS if faults[lane] is None] == right


@pytest.mark.parametrize("family", SHAPES)
def test_raw_is_judged_wrong_and_the_overflow_is_named(cli, tmp_path, family):
    shapes = [SHAPES[family] | dict(magnitude=[91000, 1e5])]
    result = cli("exact", write_sweep(tmp_path, family, shapes=shapes), "--lane=all", "--json")
    cells = [cell for cell in result.json["cells"] if cell["lane"] in STAGINGS]
    assert result.code == 1 and len(cells) == 6
    for cell in cells:
        assert cell["status"] == ("wrong" if cell["lane"] == "raw" else "ok"), cell["detail"]
        assert cell["lane"] != "raw" or "overflow, as in f16 staging" in cell["detail"]


@pytest.mark.parametrize("family", SHAPES)
def test_magnitudes_finds_each_window(cli, tmp_path, family):
    sweep = write_sweep(tmp_path, family, shapes=[SHAPES[family]], lanes=STAGINGS)
    result = cli("exact", sweep, "--magnitudes", "--json")
    assert result.code == 0, result.out
    found = {each["lane"]: each["ranges"] for each in result.json["magnitudes"]}
    assert [(each["low"], each["high"]) for each in found["rowscale"]] == [(1e-30, 1e30)]
    assert (found["raw"][-1]["high"], found["prescale"][-1]["high"]) == (6.5e4, 4.1e6)
    assert 1e-10 < found["raw"][0]["low"] < found["prescale"][0]["low"] < 1


@pytest.mark.parametrize("family", SHAPES)
def test_rows_of_any_size_go_together_and_a_nan_stays_in_its_row(rigs, family):
    rig = rigs[family]
    case = rig.case(**SHAPES[family])
    x = case.inputs["x"].clone()
    x.flatten(1).mul_(torch.logspace(-30, 30, len(x), device="cuda")[:, None])
    x.flatten(1)[5, 7] = torch.nan
    case = case.with_input("x", x)
    got = rig.outputs(case, "rowscale")
    assert case.fault(rig.family.lane("rowscale"), got) is None
    assert got["y"].flatten(1).isnan().any(1).nonzero().tolist() == [[5]]


@pytest.mark.parametrize(
    ("family", "tile_m", "tile_n", "stages"),
    [
        ("gguf_gemm", 256, 64, 2),
        ("gguf_gemm", 128, 128, 3),
        ("gguf_gemm", 128, 64, 4),
        ("gguf_gemm", 64, 256, 3),
        ("gguf_moe", 64, 320, 2),
        ("gguf_moe", 128, 64, 2),
    ],
)
def test_the_short_pipelines_of_a_small_gpu_are_right(rigs, family, tile_m, tile_n, stages):
    rig, small = rigs[family], NOMINAL["sm_121a"]
    shared = dict(shared_per_sm=small.shared_per_sm, shared_per_block=small.shared_per_block)
    case = rig.case(**SHAPES[family] | dict(m=300))
    variant = Variant("rowscale", dict(tile_m=tile_m, tile_n=tile_n, ksr=1, wgmma=False))
    gpu = replace(rig.device.gpu, sms=2, cluster_counts=(0,), **shared)
    plan = case.plan(variant, rig.folder, gpu)
    assert int(plan.steps[-1].kernel.split(", ")[9]) == stages  # kStages of gguf::Config
    instance = rig.bind(case, plan)
    assert case.fault(rig.family.lane("rowscale"), instance.launch(instance.action())) is None


def test_a_part_is_not_refilled_under_loads_that_are_still_queued(cli, tmp_path):
    """With mma.sync many warps queue many loads, and an arrival at a barrier can overtake them."""
    shapes = ["128:14336:4096:Q8_0", "4300:1000:768:IQ2_S"]
    lanes = [{"rowscale": dict(tile_m=64, tile_n=[128, 256], ksr=1, wgmma=False)}]
    sweep = write_sweep(tmp_path, "gguf_gemm", shapes=shapes, lanes=lanes)
    result = cli("exact", sweep, "--repeat", "100", "--json")
    assert result.code == 0, result.json["problems"]


def test_one_graph_follows_new_ids(rigs):
    rig = rigs["gguf_moe"]
    case = rig.case(**SHAPES["gguf_moe"])
    instance = rig.bind(case, rig.plan(case, "rowscale"))
    replay, first = rig.device.batch([instance.action()]), case.inputs["ids"]
    for ids in (first, torch.full_like(first, 39), (first + 7) % 40, torch.full_like(first, -1)):
        instance.inputs[id(first)].tensor().copy_(ids)
        got = instance.launch(replay)
        assert case.with_input("ids", ids).fault(rig.family.lane("rowscale"), got) is None


@pytest.mark.parametrize(("family", "peer"), [("gguf_gemm", "ceiling"), ("gguf_moe", "loop")])
def test_a_peer_is_right_with_every_epilogue(cli, tmp_path, family, peer):
    shapes = [SHAPES[family] | dict(epilogue=["none", "bias", "residual", "swiglu"])]
    result = cli("exact", write_sweep(tmp_path, family, shapes=shapes), "--lane", peer, "--json")
    assert [cell["status"] for cell in result.json["cells"]] == ["ok"] * 4, result.json["problems"]


@pytest.mark.parametrize("family", SHAPES)
@pytest.mark.alone
def test_stamps_mark_the_phases_in_order(cli, tmp_path, family):
    sweep = write_sweep(tmp_path, family, shapes=[SHAPES[family]], regimes=["single"])
    result = cli("stamps", sweep, "--json")
    assert result.code == 0, result.out
    (reading,) = result.json["stamps"]
    times = [reading["marks_us"][mark] for mark in ("first_record", "loop_done", "exit")]
    assert 0 < times[0] <= times[1] <= times[2]
