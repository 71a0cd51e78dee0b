import json
import random
import re
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mkbench.kernels.w4a8 import lanes
from mkbench.kernels.w4a8.plan import Plan, Tiling
from mkbench.kernels.w4a8.rule import wave_rule

from mkbench import Unsupported
from mkbench.formats.chunks import Problem
from mkbench.paths import KERNELS
from mkbench.runtime.compiler import CompileJob, Compiler
from mkbench.spec.gpu import NOMINAL
from mkbench.spec.table import Row, Table

H100 = NOMINAL["sm_90a"]


def launch(lane, gpu, m, n, k, **knobs):
    """Plans on tensors that hold no data."""

    def empty(*shape):
        return torch.empty(shape, device="meta")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lanes, "chunks", lambda codes, scales: codes)
        (only,) = lane(gpu, empty(m, k), empty(n, k // 2), empty(n, k // 16), 1.0, **knobs)
    return only


def config_of(planned):
    """The launch's template arguments, under the names that layout.cuh gives them."""
    header = (KERNELS / "w4a8" / "layout.cuh").read_text()
    names = re.findall(r"(?:int|bool) (\w+)", re.search(r"<([^<]*)>\nstruct Config", header)[1])
    values = json.loads("[" + re.search(r"Config<(.*?)>", planned.kernel)[1] + "]")
    return dict(zip(names, values, strict=True))


@pytest.mark.parametrize(("tiles", "ksr"), [(48, 2), (32, 3), (16, 6), (8, 8), (51, 8), (96, 1)])
def test_the_wave_rule_at_96_slots_and_k_4096(tiles, ksr):
    assert wave_rule(tiles, slots=96, k_blocks=32) == ksr


@given(st.integers(1, 2000), st.integers(1, 600))
def test_the_wave_rule_is_1_at_k_512_and_never_above_8(tiles, slots):
    assert wave_rule(tiles, slots, k_blocks=4) == 1
    assert 1 <= wave_rule(tiles, slots, k_blocks=256) <= 8


@given(
    st.sampled_from([lanes.v1, lanes.v2]),
    st.sampled_from(list(NOMINAL.values())),
    st.tuples(st.integers(1, 32), st.integers(1, 40000), st.integers(1, 256)),
    st.sampled_from(["auto", 1, 2, 3, 5, 8, 11]),
)
def test_every_shape_has_a_plan_that_fits_and_ksr_is_never_clamped(lane, gpu, sizes, ksr):
    m, n, k_blocks = sizes
    if ksr != "auto" and ksr > k_blocks:
        with pytest.raises(Unsupported, match="needs a k-block"):
            launch(lane, gpu, m, n, 128 * k_blocks, ksr=ksr)
        return
    planned = launch(lane, gpu, m, n, 128 * k_blocks, ksr=ksr)
    config = config_of(planned)
    assert config["SplitK"] == planned.knobs["ksr"] <= k_blocks
    assert ksr in ("auto", planned.knobs["ksr"])
    assert planned.shared_bytes <= gpu.shared_per_block
    *_, narrow_strips, wide_tiles, in_flight, _, _, _ = planned.args
    tiles = planned.units // config["SplitK"]
    assert tiles * narrow_strips + wide_tiles == -(-n // 16)
    assert narrow_strips + (wide_tiles > 0) == config["TileStrips"] == planned.knobs["tile"] // 16
    assert config["SplitK"] * config["Rounds"] * config["RoundSteps"] * config["WarpsK"] >= k_blocks
    assert config["EarlyTrigger"] or 1 <= in_flight <= config["Stages"]
    assert not config["EarlyTrigger"] or planned.blocks == planned.slots
    if trigger_stage := config[
        "TriggerStage"
    ]:  # the producer triggers only while it refills, which is after the PDL wait
        chunks = (
            config["Rounds"] * config["RoundSteps"] * -(-config["TileStrips"] // config["WarpsN"])
        )
        assert config["Stages"] <= trigger_stage < chunks
        assert lane is lanes.v2 and gpu.has_pdl and planned.blocks <= planned.slots


@given(
    st.sampled_from(list(NOMINAL.values())),
    st.tuples(st.integers(1, 32), st.integers(1, 40000), st.integers(1, 256)),
    st.sampled_from(["auto", 16, 64, 256]),
)
def test_both_lanes_add_in_the_same_order_at_ksr_1(gpu, sizes, tile):
    m, n, k_blocks = sizes
    v1, v2 = (
        launch(lane, gpu, m, n, 128 * k_blocks, ksr=1, tile=tile) for lane in (lanes.v1, lanes.v2)
    )
    for name in ("WarpsK", "OneRow"):
        assert config_of(v1)[name] == config_of(v2)[name]


@given(
    st.sampled_from(list(NOMINAL.values())),
    st.tuples(st.integers(1, 32), st.integers(1, 40000), st.integers(1, 256)),
)
def test_the_knobs_that_auto_reports_give_the_same_launch(gpu, sizes):
    m, n, k_blocks = sizes
    auto = launch(lanes.v2, gpu, m, n, 128 * k_blocks)
    named = launch(lanes.v2, gpu, m, n, 128 * k_blocks, **auto.knobs)
    assert (named.kernel, named.grid, named.cluster) == (auto.kernel, auto.grid, auto.cluster)


@pytest.mark.parametrize(("n", "ksr"), [(1024, 8), (2048, 4), (4096, 2), (16384, 8)])
def test_the_wave_rule_can_be_selected_and_is_v1s(n, ksr):
    assert launch(lanes.v2, H100, 8, n, 4096, rule="wave").knobs["ksr"] == ksr
    assert launch(lanes.v1, H100, 8, n, 4096).knobs["ksr"] == ksr


def test_the_model_follows_the_card():
    def planned(trigger="late", **changes):
        return launch(lanes.v2, replace(H100, **changes), 8, 6144, 4096, ksr=2, trigger=trigger)

    assert planned("early", sms=48).blocks == 48
    late, early = planned(), planned("early")
    assert planned(dram_gb_per_s=8000).args[-4] > late.args[-4]  # stages in flight
    assert planned("early", sm_mhz=990).args[-2] == pytest.approx(early.args[-2] / 2, abs=1)
    few = replace(H100, cluster_counts=(66, 30, 20, 10, 10, 10, 10))
    assert launch(lanes.v2, few, 32, 1024, 4096, ksr=8, fold="cluster").blocks <= 80


@pytest.mark.parametrize(
    ("m", "knobs", "reason"),
    [
        (33, {}, "m is at most 32"),
        (8, dict(ksr=0), "from 1 to 128"),
        (8, dict(ksr=129), "from 1 to 128"),
        (8, dict(tile=24), "multiple of 16"),
        (8, dict(tile=0), "multiple of 16"),
        (8, dict(ksr=1, fold="cluster"), "from 2 to 8"),
        (8, dict(ksr=9, fold="cluster"), "from 2 to 8"),
    ],
)
def test_what_cannot_be_launched_says_why(m, knobs, reason):
    with pytest.raises(Unsupported, match=reason):
        launch(lanes.v2, H100, m, 4096, 4096, **knobs)


def test_a_long_round_keeps_its_sums_in_registers():
    tiling = Tiling(Problem(32, 3328, 2944), ksr=8, tiles=26, cluster_reduction=True)
    plan = Plan(tiling, 3, 1, 1, producer_warp=True, stages=16, interleave=2, expanded=3)
    gpu = NOMINAL["sm_121a"]
    job = CompileJob.of(KERNELS / "w4a8" / "v2.cu", f"w4a8::v2<{plan.config(gpu)}>", gpu.arch, {})
    assert Compiler().cubin(job).stack_bytes == 0


def test_an_early_trigger_that_is_asked_for_gets_one_wave_if_it_can():
    for shape in ((8, 6416, 4096), (32, 1024, 4096), (1, 528, 896)):
        planned = launch(lanes.v2, H100, *shape, trigger="early")
        assert planned.blocks == planned.slots


def test_shapes_that_nobody_swept_compile_without_a_spill():
    rng, compiler, jobs = random.Random(0), Compiler(), []
    for _ in range(40):
        gpu, lane = rng.choice(list(NOMINAL.values())), rng.choice([lanes.v1, lanes.v2])
        shape = rng.randint(1, 32), rng.randint(1, 12000), 128 * rng.randint(8, 128)
        planned = launch(lane, gpu, *shape, ksr=rng.choice(["auto", 1, 2, 5, 8]))
        source = KERNELS / "w4a8" / planned.source
        jobs.append(CompileJob.of(source, planned.kernel, gpu.arch, planned.defines))
    compiler.compile_all(jobs, lambda done, of: None)
    assert [job for job in jobs if compiler.cubin(job).stack_bytes] == []


def test_v2_takes_its_knobs_from_a_table_only_when_all_are_auto(tmp_path):
    path, won = tmp_path / "table.json", dict(ksr=3, tile=48, fold="cluster", trigger="late")
    with pytest.raises(ValueError, match="no table"):
        launch(lanes.v2, H100, 8, 2048, 4096, table=str(path))
    row = Row(H100.name, H100.sms, dict(m=8, n=2048, k=4096), won)
    path.write_text(Table("w4a8", "v2", (row,)).text())
    assert launch(lanes.v2, H100, 8, 2048, 4096, table=str(path)).knobs == won | dict(pdl=True)
    for n, knobs in ((1024, {}), (2048, dict(ksr=1))):
        ruled = launch(lanes.v2, H100, 8, n, 4096, **knobs)
        assert launch(lanes.v2, H100, 8, n, 4096, table=str(path), **knobs).knobs == ruled.knobs
    for bad in (dict(ksr="two"), dict(tile=1.5), dict(trigger="soon")):
        path.write_text(Table("w4a8", "v2", (replace(row, knobs=bad),)).text())
        with pytest.raises(ValueError, match="has the unknown"):
            launch(lanes.v2, H100, 8, 2048, 4096, table=str(path))
