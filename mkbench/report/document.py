"""Builds the document that --json prints for a record and its verdict."""

from dataclasses import asdict
from typing import Any

from mkbench.judge.calibration import calibration_of
from mkbench.judge.grid import Grid, grids_of
from mkbench.judge.overlap import exposure_of
from mkbench.judge.rerun import rerun_command
from mkbench.judge.rivals import rivals_of
from mkbench.judge.roofline import bounds_of
from mkbench.judge.served import Served, by_shape, rank
from mkbench.judge.verdict import Problem, Verdict
from mkbench.record.types import Record, Run
from mkbench.record.writer import line_of, run_line
from mkbench.report.magnitudes import magnitudes_document
from mkbench.report.roofline import bound_figures, peaks_of
from mkbench.report.search import search_document
from mkbench.report.suite import suite_document
from mkbench.report.verdict import figures


def record_document(record: Record, verdict: Verdict) -> dict[str, Any]:
    cells, bounds = [], bounds_of(record)
    for regime in dict.fromkeys(cell.regime for cell in record.cells):
        for group in by_shape(record.cells, regime).values():
            ranking = rank(record.run.sweep, group)
            for cell in group:
                marks = {
                    "winner": cell.variant == ranking.winner,
                    "tied": cell.variant in ranking.ties,
                    "auto_pick": cell.variant in ranking.picks,
                }
                cells.append(line_of(cell) | figures(cell) | bound_figures(cell, bounds) | marks)
    calibration = calibration_of(record) if record.run.calibration else None
    return {
        **verdict.to_json(),
        **(suite_document(record) if record.run.kind.of_problems else {}),
        "problems": [problem_document(record.run, each) for each in verdict.problems],
        "calibration": calibration and asdict(calibration),
        "complete": record.complete,
        "over_baseline": verdict.over_baseline and asdict(verdict.over_baseline),
        "over_floor": verdict.over_floor and asdict(verdict.over_floor),
        "served": [_served(row) | bound_figures(row.cell, bounds) for row in verdict.rows],
        "peak_tflops": peaks_of(record),
        "grids": [*map(_grid, grids_of(record, verdict.rows))],
        "rivals": [*map(asdict, rivals_of(record))],
        "run": run_line(record.run),
        "cells": cells,
        "stamps": [line_of(reading) for reading in record.stamps],
        "steps": [line_of(reading) for reading in record.steps],
        "profiles": [line_of(reading) for reading in record.profiles],
        "overlaps": [line_of(each) | asdict(exposure_of(each)) for each in record.overlaps],
        "magnitudes": magnitudes_document(record),
        **(search_document(record) if record.run.sweep.space else {}),
    }


def problem_document(run: Run | None, problem: Problem) -> dict[str, str | None]:
    rerun = rerun_command(run, problem) if run else None
    return {"verdict": problem.word, "reason": problem.in_full, "rerun": rerun}


def _grid(grid: Grid) -> dict[str, Any]:
    squares = ([grid.squares.get((d, a)) for a in grid.across.values] for d in grid.down.values)
    return {
        **{name: asdict(getattr(grid, name)) for name in ("served", "over", "down", "across")},
        "where": grid.where,
        "cells": [[square and asdict(square) for square in row] for row in squares],
        "summary": grid.summary and asdict(grid.summary),
        "wrong": grid.wrong,
    }


def _served(row: Served) -> dict[str, Any]:
    cell = row.cell
    return {
        "shape": cell.shape,
        "lane": cell.lane,
        "knobs": cell.resolved_knobs,
        "status": cell.status,
        **figures(cell),
        "comparison": row.comparison and asdict(row.comparison),
        "over_floor": row.over_floor,
        "known_slower": row.known and asdict(row.known),
    }
