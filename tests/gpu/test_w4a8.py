import pytest
import torch

from mkbench import same_bits
from mkbench.spec.gpu import NOMINAL
from tests.support import write_sweep


@pytest.mark.parametrize("shard", range(4))
def test_exact_on_both_lanes_at_every_ksr_and_edge(cli, shard):
    result = cli("exact", "--lane", "both", f"--shard={shard + 1}/4", "--json")
    assert result.code == 0, result.json["reason"]
    cells = result.json["cells"]
    assert len(cells) == len(range(shard, 11 + 36, 4)) * 9
    for cell in cells:
        ksr = cell["knobs"].get("ksr", "auto")
        if ksr != "auto" and ksr > cell["shape"]["k"] // 128:
            assert cell["status"] == "unsupported"
        else:
            assert cell["status"] == "ok"
            assert {"exact sums", "10 launches agree", "a late producer"} <= set(cell["checks"])


@pytest.mark.parametrize("arch", NOMINAL)
def test_every_cell_of_ksr_builds_without_a_spill(cli, arch):
    result = cli("build", "ksr", "--arch", arch, "--json")
    assert result.code == 0, result.json["reason"]
    compiled = [b for b in result.json["builds"] if b["status"] == "ok" and b["lane"] != "cublas"]
    assert len(compiled) == 11 * 8 - 2  # k = 512 has no ksr 6 or 8


def test_exact_with_other_tiles_folds_and_sizes(cli, tmp_path):
    shapes = ["9:2309:1408", "24:200:32768", "1:20000:384", "8:64:256:1e-25", "8:64:256:1e25"]
    v2 = [dict(tile=[16, 80, 144, 256], ksr=[1, 2, 7]), dict(fold="global", ksr=[2, 11], pdl=False)]
    v2 += [dict(ksr=[1, 2], trigger=["early", "late"]), dict(rule="wave")]
    v2 += [dict(ksr=[3, 7], fold="cluster", trigger="early")]
    lanes = [{"v2": each} for each in v2] + [{"v1": dict(tile=[16, 208], ksr=[1, 3])}, "torch"]
    result = cli(
        "exact", write_sweep(tmp_path, "w4a8", shapes=shapes, lanes=lanes), "--lane", "all"
    )
    assert result.code == 0, result.out
    assert "does not fit" not in result.out


@pytest.mark.parametrize(
    ("m", "k", "tile"),
    [(1, 4096, 32), (8, 4096, 32), (8, 2048, 112), (17, 4096, 64), (32, 4096, 256)],
)
def test_v1_and_v2_give_the_same_bits_at_ksr_1(rig, m, k, tile):
    case = rig.case(m=m, n=4000, k=k)
    v1, v2 = (rig.outputs(case, lane, ksr=1, tile=tile)["y"] for lane in ("v1", "v2"))
    assert v1.isfinite().all()
    assert same_bits(v1, v2) is None


@pytest.mark.alone
def test_a_stage_is_not_refilled_while_it_is_being_read(cli, tmp_path):
    """Rings that wrap, with the weights in L2, from where a refill lands soonest."""
    shapes, lanes = ["8:6416:4096", "16:4096:8192"], {"v2": dict(ksr=1, tile=[48, 64, 224])}
    result = cli(
        "sweep", write_sweep(tmp_path, "w4a8", shapes=shapes, lanes=lanes, regimes=["warm"])
    )
    assert result.code == 0, result.out


@pytest.mark.parametrize(("lane", "knobs"), [("v1", dict(ksr=3)), ("v2", dict(fold="global"))])
def test_two_streams_run_two_plans_at_once(rig, lane, knobs):
    cases = [rig.case(seed, m=8, n=2048, k=4096) for seed in (1, 2)]
    instances = [rig.bind(case, rig.plan(case, lane, **knobs)) for case in cases]
    graphs = [rig.device.batch([instance.action()] * 200) for instance in instances]
    rig.device.synchronize()
    for replay in graphs:
        with torch.cuda.stream(torch.cuda.Stream()):
            replay()
    rig.device.synchronize()
    for case, instance in zip(cases, instances, strict=True):
        assert rig.family.check(instance.outputs(), case.want(rig.family.lane(lane)), {}) is None


@pytest.mark.parametrize("lane", ["v1", "v2"])
def test_nan_and_infinity_spoil_their_own_rows_only(rig, lane):
    case = rig.case(m=8, n=64, k=512)
    clean = rig.outputs(case, lane)["y"]
    case.inputs["x"].data[2, 5], case.inputs["x"].data[6, 300] = float("nan"), float("inf")
    y = rig.outputs(case, lane)["y"]
    assert y[[2, 6]].isnan().all()
    assert same_bits(y[[0, 1, 3, 4, 5, 7]], clean[[0, 1, 3, 4, 5, 7]]) is None


def has_one_row(rig, case):
    return "Config<1, true," in rig.plan(case, "v2").steps[0].kernel


@pytest.mark.parametrize("value", [float("nan"), float("inf")])
def test_nan_and_infinity_spoil_a_single_row(rig, value):
    case = rig.case(m=1, n=4096, k=4096)
    assert has_one_row(rig, case)
    case.inputs["x"].data[0, 4001] = value
    assert rig.outputs(case, "v2")["y"].isnan().all()


@pytest.mark.parametrize("power", [-122, -118, 110])
@pytest.mark.parametrize(("m", "k"), [(8, 128), (1, 4096)])
def test_the_quantiser_at_both_ends_of_its_range(rig, m, k, power):
    """W is 256 times the identity, so y shows quantised x itself."""
    case = rig.case(m=m, n=k, k=k)
    identity = torch.eye(k, dtype=torch.uint8, device="cuda") * 2  # code 2 is 1.0
    case.inputs["codes"].data.copy_(identity[:, 0::2] | identity[:, 1::2] << 4)
    case.inputs["scales"].data.fill_(256)
    case.inputs["x"].data.mul_(2.0**power)
    case.inputs["alpha"] = 1.0
    want = case.want(rig.family.lane("v2"))["y"]
    assert same_bits(rig.outputs(case, "v2")["y"], want) is None
    assert has_one_row(rig, case) == (m == 1)
