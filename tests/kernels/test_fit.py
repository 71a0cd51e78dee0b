"""`mkbench fit`, on records whose times are a shipped cost model's with planted constants."""

import json
import math
import random
from dataclasses import asdict, replace
from itertools import groupby, product
from pathlib import Path

import pytest
from mkbench.kernels.nvfp4_gemm.rule import MODEL, Knobs, quickest
from mkbench.kernels.w4a8.rule import MODEL as W4A8_MODEL

from mkbench import BadInput, Unsupported
from mkbench.formats.chunks import Problem
from mkbench.record.reader import read_record
from mkbench.record.types import Cell, Record, Run
from mkbench.record.writer import write_record
from mkbench.spec.fitted import fitted_path, save_fitted
from mkbench.spec.gpu import NOMINAL
from mkbench.spec.sweep import Sweep, Variant
from tests.support import FAMILIES, KSR_RECORD

GPU = NOMINAL["sm_90a"]


def planted_cells(constants, draw):
    while True:
        shape = dict(m=int(2 ** draw.uniform(0, 9)), n=256 * draw.randint(1, 40))
        shape["k"] = 256 * int(2 ** draw.uniform(1, 6))
        knobs = Knobs(
            swap_ab=draw.random() < 0.5,
            tile_m=draw.choice([16, 32, 64, 128]),
            tile_n=draw.choice([32, 64, 128, 256]),
            tile_k=draw.choice([128, 256]),
            ksr=draw.choice([1, 2, 4]),
            wgmma=draw.random() < 0.5,
        )
        try:
            plan = quickest(GPU, Problem(**shape), knobs)
        except Unsupported:
            continue
        us = MODEL.terms(GPU, plan, constants) / GPU.sm_mhz * math.exp(draw.gauss(0, 0.002))
        place = dict(family="nvfp4_gemm", shape=shape, lane="dispatch", knobs=asdict(knobs))
        launches = [dict(knobs=asdict(knobs))]
        yield Cell(**place, regime="chain", status="ok", launches=launches, samples_us=[us])


def written(path, cells, family="nvfp4_gemm", **run):
    cells = tuple({cell.key: replace(cell, family=family) for cell in cells}.values())
    sweep = Sweep(
        name="planted",
        family=family,
        shapes=tuple(cell.shape for cell in cells),
        variants=(Variant("dispatch"),),
        served="dispatch",
        regimes=("chain",),
    )
    return write_record(path, Record(Run(sweep=sweep, **dict(gpu=GPU.to_json()) | run), cells))


def test_planted_constants_are_recovered(cli, tmp_path):
    draw, present = random.Random(0), asdict(MODEL.constants)
    planted = {name: value * draw.choice([0.7, 1.4]) for name, value in present.items()}
    source = planted_cells(replace(MODEL.constants, **planted), draw)
    cells = [next(source) for _ in range(600)]
    cells[0] = replace(cells[0], samples_us=[1e6], disturbed="the clock fell")
    cells[1] = replace(cells[1], samples_us=[1e6], lane="cublas")
    found = cli("fit", written(tmp_path / "planted.jsonl", cells), "--json").json
    assert found["present"] == present
    assert found["fitted"] == pytest.approx(planted, rel=0.1)
    assert found["error_after"] < 0.003 and found["error_before"] > 0.1


def test_a_real_record_gives_a_table_of_every_constant(cli):
    result = cli("fit", KSR_RECORD)
    rows = {line.split()[0]: line.split()[1:] for line in result.out.splitlines() if line.strip()}
    assert result.code == 0 and "plans in chain" in result.out
    assert all(
        float(rows[name][0]) == value for name, value in asdict(W4A8_MODEL.constants).items()
    )
    before, after = (float(each.rstrip("%")) for each in rows["error"])
    assert after < before


def test_a_recorded_cell_leads_back_to_the_plan_that_ran(tmp_path, monkeypatch):
    """The constants pick the warp layout, so the card is given those that the record ran with."""
    record = read_record(KSR_RECORD)
    gpu = replace(GPU, name="recorded", cluster_counts=tuple(record.run.gpu["cluster_counts"]))
    own = json.loads(Path(__file__).with_name("ksr_record_constants.json").read_text())
    monkeypatch.setenv("MKBENCH_FITTED", str(tmp_path))
    shipped = W4A8_MODEL.constants
    save_fitted(fitted_path(gpu.name, shipped), "w4a8", gpu.name, asdict(shipped) | own)
    cells = [cell for cell in record.cells if (cell.lane, cell.status) == ("v2", "ok")]
    assert cells
    for cell in cells:
        (launch,) = cell.launches
        plan = W4A8_MODEL.recorded_plan(gpu, cell.shape, launch["knobs"])
        assert plan.shared_bytes == launch["shared_bytes"]
        assert plan.tiling.cluster == launch["cluster"][0]
        assert plan.tiling.tile_strips * 16 == launch["knobs"]["tile"]


@pytest.mark.parametrize(
    ("run", "args", "cause"),
    [
        (dict(device="cpu"), [], "has no times from a GPU"),
        (dict(command="exact"), [], "has no times from a GPU"),
        (dict(gpu={}), [], "do not suit nvfp4_gemm"),
        ({}, ["--regime", "single"], "no time of dispatch in single"),
        ({}, ["topk"], "is a record of nvfp4_gemm, and not of topk"),
        (dict(family="toy"), [FAMILIES / "toy"], "toy has no cost model"),
    ],
)
def test_a_record_that_cannot_be_fitted_is_refused(cli, tmp_path, run, args, cause):
    cell = next(planted_cells(MODEL.constants, random.Random(0)))
    result = cli("fit", written(tmp_path / "record.jsonl", [cell], **run), *args)
    assert result.code == 2 and cause in result.err


@pytest.fixture
def planted(tmp_path, monkeypatch):
    """The record of a card on which mma.sync costs little."""
    monkeypatch.setenv("MKBENCH_FITTED", str(tmp_path / "fitted"))
    constants, cells = replace(MODEL.constants, mma_sync=1), []
    for m, wgmma, ksr in product((32, 48, 64), (True, False), (1, 2, 4)):
        shape, knobs = dict(m=m, n=4096, k=4096), Knobs(True, m, 128, 128, ksr, wgmma)
        us = MODEL.terms(GPU, quickest(GPU, Problem(**shape), knobs), constants) / GPU.sm_mhz
        place = dict(family="nvfp4_gemm", shape=shape, lane="dispatch", knobs=asdict(knobs))
        launches = [dict(knobs=asdict(knobs))]
        cells.append(Cell(**place, regime="chain", status="ok", launches=launches, samples_us=[us]))
    return written(tmp_path / "planted.jsonl", cells)


def test_saved_constants_choose_on_that_model_of_gpu_alone(cli, planted):
    def picks(gpu):
        shapes = (cells for _, cells in groupby(read_record(planted).cells, lambda c: c.shape))
        rivals = ([MODEL.recorded_plan(GPU, c.shape, c.knobs) for c in cells] for cells in shapes)
        return [MODEL.cheapest(gpu, plans) for plans in rivals]

    shipped = picks(GPU)
    assert not cli("fit", planted, "--json").json["saved"] and picks(GPU) == shipped
    found = cli("fit", planted, "--save", "--json").json
    assert found["saved"] and found["regret_after"] < 0.01 < found["regret_before"]
    assert picks(GPU) != shipped == picks(replace(GPU, name="another"))
    again = cli("fit", planted, "--save", "--json").json
    assert again["present"] == found["fitted"] and not again["saved"]
    assert W4A8_MODEL.constants_for(GPU) == W4A8_MODEL.constants


@pytest.mark.parametrize(
    ("old", "new"), [("{", "["), ('"wave"', '"wav"'), ('"wave": ', '"wave": -')]
)
def test_damaged_constants_are_refused_with_their_file(cli, planted, old, new):
    path = Path(cli("fit", planted, "--save", "--json").json["path"])
    path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(BadInput, match=f"{path.name} .*delete it"):
        MODEL.constants_for(GPU)


def test_a_sweep_needs_a_gpu_and_a_record_takes_no_option_for_measuring(cli):
    result = cli("fit", "nvfp4-dispatch", "--device", "cpu", "--shape", "1:16:32")
    assert result.code == 2 and "has no times from a GPU" in result.err
    result = cli("fit", KSR_RECORD, "--device", "cpu")
    assert result.code == 2 and "--device is for a sweep to be run" in result.err
