import pytest
import torch

from mkbench.paths import KERNELS
from tests.support import write_sweep


@pytest.fixture(scope="module")
def rig(needs_gpu):
    from tests.gpu.rig import Rig

    return Rig(KERNELS / "topk")


def require_exact(cli, target, cells, *options):
    result = cli("exact", target, *options, "--lane=sampled", "--lane=gvr", "--repeat=2", "--json")
    assert result.code == 0, result.json["problems"]
    assert [cell["status"] for cell in result.json["cells"]] == ["ok"] * cells
    for cell in result.json["cells"]:
        assert {"tied scores", "a hint of zeros", "a late producer"} <= set(cell["checks"])


@pytest.mark.parametrize("shard", range(1, 15))
def test_every_form_is_exact_on_every_hard_input(cli, shard):
    require_exact(cli, "topk-hard", (12 + 44) // 14 * 12, f"--shard={shard}/14")


def test_exact_with_other_clusters_levels_and_sizes(cli, tmp_path):
    shapes = [dict(rows=64, n=33000, next_n=64, ragged=True), dict(rows=2, n=(1 << 22) + 3)]
    lanes = [{"sampled": dict(cluster=[2, 8])}, {"gvr": dict(cluster=[2, 8], refine_levels=[0, 1])}]
    require_exact(cli, write_sweep(tmp_path, "topk", shapes=shapes, lanes=lanes), 2 * 6)


@pytest.mark.parametrize("cluster", [1, 4])
def test_a_sample_that_misleads_either_way_by_any_amount(rig, cluster):
    """Each row raises or lowers runs of columns at one period, as a sample takes them."""
    case = rig.case(rows=512, n=1 << 18)
    logits = case.inputs["logits"].data
    row = torch.arange(len(logits), device=logits.device)[:, None]
    raised = torch.arange(logits.shape[1], device=logits.device) // 128 % (2 << row % 8) == 0
    logits += raised * (row // 8 - 32) / 16
    want = case.want(rig.family.lane("sampled"))
    assert (
        rig.family.check(rig.outputs(case, "sampled", cluster=cluster), want, case.inputs) is None
    )


@pytest.mark.parametrize(("n", "cluster"), [(5000, 1), (1 << 17, 1), (1 << 17, 8)])
def test_any_share_of_ties_at_any_place_beside_the_cut(rig, n, cluster):
    """The ties are scattered or in runs, and the cut is above them, among them or below them."""
    case = rig.case(rows=128, n=n)
    logits = case.inputs["logits"].data
    row = torch.arange(len(logits), device=logits.device)[:, None]
    greater = torch.tensor([0, 100, 900, 1023, 1024, 1100, 2000, 4000], device=row.device)[row % 8]
    tie = logits.sort(descending=True).values.gather(1, greater)
    draws = torch.rand_like(logits)
    draws = torch.where(row < 64, draws, draws[:, torch.arange(n, device=row.device) // 300])
    logits.copy_(torch.where((draws < 0.45 ** (row // 8 % 8)) & (logits < tie), tie, logits))
    want = case.want(rig.family.lane("sampled"))
    got = rig.outputs(case, "sampled", cluster=cluster)
    assert rig.family.check(got, want, case.inputs) is None


@pytest.mark.parametrize("lane", ["sampled", "gvr"])
@pytest.mark.parametrize("n", [3000, 50000])
def test_rows_may_lie_apart(rig, lane, n):
    case = rig.case(rows=5, n=n, dtype="bf16")
    wider = case.inputs["logits"].new_full((5, n + 7), torch.inf)
    case = case.with_input("logits", wider[:, :n].copy_(case.inputs["logits"]))
    want = case.want(rig.family.lane(lane))
    assert rig.family.check(rig.outputs(case, lane), want, case.inputs) is None


@pytest.mark.alone
def test_stamps_mark_each_phase_in_order_and_a_fallback_only_where_one_is_taken(cli, tmp_path):
    shapes = [dict(rows=4, n=65536, scores=["normal", "tied"])]
    sweep = write_sweep(tmp_path, "topk", shapes=shapes, regimes=["single"])
    readings = cli("stamps", sweep, "--lane", "sampled", "--lane", "gvr", "--json").json["stamps"]
    phases = dict(
        sampled=["first_record", "threshold_set", "loop_done", "gathered", "cut_found"],
        gvr=["guessed", "verified", "collected", "refined"],
    )
    assert [each["lane"] for each in readings] == [*phases, *phases]
    assert ["fell_back" in each["marks_us"] for each in readings] == [False, False, True, True]
    for reading in readings[:2]:
        times = [reading["marks_us"][mark] for mark in phases[reading["lane"]]]
        assert times == sorted(set(times))


@pytest.mark.alone
def test_a_lane_of_many_kernels_is_chained_on_a_small_input(cli, tmp_path):
    sweep = write_sweep(tmp_path, "topk", shapes=["1:32768"], lanes=["torch"], regimes=["chain"])
    result = cli("sweep", sweep, "--json")
    assert result.code == 0, result.json["problems"]
    assert all(cell["samples_us"] for cell in result.json["cells"])
