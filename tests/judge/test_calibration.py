"""The error rates of the verdicts, on simulated races that stop as real ones do."""

import math
import random
import sys
from dataclasses import replace
from functools import cache

import pytest

from mkbench.device.cpu import CpuDevice
from mkbench.engine.timing.rounds import balanced_orders
from mkbench.judge.calibration import calibration_of
from mkbench.judge.served import is_clear
from mkbench.judge.stats import LOOKS
from mkbench.judge.verdict import judge
from mkbench.record.reader import read_record
from mkbench.record.types import Cell, Record, Run
from mkbench.spec.sweep import Sweep, Variant
from tests.support import RECORDS

LANES = ("first", "second")
SWEEP = Sweep(
    name="simulated",
    family="simulated",
    shapes=tuple(dict(pair=n, extra=int(n % 4 == 0)) for n in range(1200)),
    variants=tuple(map(Variant, LANES)),
    served="second",
    baseline=Variant("first"),
    regimes=("chain",),
    threshold=0.01,
)


def race(rng, shape, placement, redrawn):
    """The clock drifts by 5% and wanders, and one sample in a hundred is up to 3 x too long."""
    subject = dict(family="simulated", shape=shape, regime="chain", status="ok")
    cells = {lane: Cell(lane=lane, **subject) for lane in LANES}
    places, clock = {lane: rng.gauss(0, placement) for lane in LANES}, 0
    for rounds, order in zip(
        range(1, LOOKS[-1] + 1), balanced_orders(LANES, shape["pair"]), strict=False
    ):
        for lane in order:
            clock += 0.05 / (2 * LOOKS[-1]) + rng.gauss(0, 0.001)
            place = rng.gauss(0, placement) if redrawn else places[lane]
            us = 3 * math.exp(clock + place + rng.gauss(0, 0.002))
            us *= 1.02 if lane == "second" and shape["extra"] else 1
            cells[lane].samples_us.append(us * rng.uniform(1, 3) if rng.random() < 0.01 else us)
        if rounds in LOOKS and is_clear(replace(SWEEP, shapes=(shape,)), [*cells.values()]):
            break
    return cells.values()


@cache
def simulate(placement=0.01, redrawn=True):
    rng = random.Random(0)
    cells = (cell for shape in SWEEP.shapes for cell in race(rng, shape, placement, redrawn))
    return Record(Run(sweep=SWEEP, calibration=True), tuple(cells))


def test_the_rates_hold_under_drift_outliers_and_placement():
    record = simulate()
    found = calibration_of(record)
    assert (found.identical, found.planted) == (900, 300)
    assert found.false_alarms <= 9 and found.same >= 810 and found.detected >= 285
    assert found.slowdown == pytest.approx(0.02, abs=0.001)
    assert 0.005 < found.resolution < 0.012
    assert judge(record).exit_code == 0


def test_one_placement_for_all_rounds_would_raise_false_alarms():
    record = simulate(redrawn=False)
    assert calibration_of(record).false_alarms > 200
    assert "identical pairs were called different" in judge(record).reason


def test_a_noisy_machine_is_undecided_rather_than_wrong():
    record = simulate(placement=0.05)
    assert calibration_of(record).false_alarms <= 9
    assert judge(record).exit_code == 3 and "were called SAME" in judge(record).reason


def steps_run(device, work):
    """Stand in for a timer by counting the steps of the loop that each lane runs on the CPU."""
    steps = []

    def count(frame, event, argument):
        if event == "call" and frame.f_code.co_name == "_on_cpu":
            steps.append(frame.f_globals["CPU_STEPS"] + frame.f_locals["steps"])

    sys.setprofile(count)
    try:
        work.run()
    finally:
        sys.setprofile(None)
    return sum(steps) / work.launches


def test_the_command_races_real_lanes_and_its_record_shows_again(cli, monkeypatch):
    monkeypatch.setattr(CpuDevice, "sample_us", steps_run)
    options = ("--device", "cpu", "--pairs", 6, "--threshold", "20%", "--out", "r.jsonl")
    result = cli("doctor", "--calibrate", *options, "--json")
    found = result.json["calibration"]
    assert (result.json["verdict"], found["identical"], found["planted"]) == ("CPU ONLY", 6, 2)
    assert found["slowdown"] == pytest.approx(0.4, abs=0.03)
    shown = cli("show", "r.jsonl").out
    assert "false alarms" in shown and "The smallest difference that this machine resolves" in shown


def test_too_few_pairs_or_too_large_a_slowdown_prove_nothing():
    record = simulate()
    few = replace(record.run, sweep=replace(SWEEP, shapes=SWEEP.shapes[:40]))
    assert "30 pairs are too few" in judge(Record(few, record.cells[:80])).reason
    strict = replace(record.run, sweep=replace(SWEEP, threshold=0.005))
    assert "not twice the threshold" in judge(replace(record, run=strict)).reason


def test_the_races_of_a_real_gpu_are_sorted_into_identical_and_planted():
    found = calibration_of(read_record(RECORDS / "calibration.jsonl"))
    assert (found.identical, found.same, found.planted, found.detected) == (3, 3, 1, 1)
