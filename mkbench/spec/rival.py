"""A sweep whose baseline is what another commit served."""

import os
from dataclasses import replace

from mkbench.errors import BadInput
from mkbench.spec.outline import AUTO, Outline
from mkbench.spec.sweep import Sweep, Variant
from mkbench.spec.target import Target


def rival_name(lane: str, commit: str) -> str:
    return f"{lane}@{commit[:7]}"


def racing(sweep: Sweep, target: Target, family: Outline, commit: str) -> Sweep:
    """Makes the old commit's served lane the baseline. `family` has the lanes of both commits."""
    lane = _served_then(sweep, target, family, rival_name("", commit))
    if lane not in family.lanes:
        raise BadInput(f"--against: at {commit[:12]} the family has no lane {sweep.served}")
    served = next(filter(sweep.is_served, sweep.variants), Variant(sweep.served))
    # Its other knobs keep the defaults that they had then.
    ruled = (knob for knob, value in served.knobs.items() if value == AUTO)
    baseline = Variant(lane, {knob: AUTO for knob in ruled if knob in family.lanes[lane].knobs})
    variants = tuple(dict.fromkeys((*sweep.variants, served, baseline)))
    return replace(sweep, variants=variants, baseline=baseline, known_slower=())


def _served_then(sweep: Sweep, target: Target, family: Outline, suffix: str) -> str:
    """Names the lane that the old commit served: by default its first, which may be another."""
    sections = target.file.sections if target.file else {}
    if "served" in sections or os.environ.get("MKBENCH_LANE"):
        return sweep.served + suffix
    swept = {variant.lane + suffix for variant in sweep.variants}
    old = (lane for lane in family.lanes if lane.endswith(suffix))
    return next((lane for lane in old if lane in swept or "lanes" not in sections), "")
