"""Checks that a pin is well formed, and that its commit is on the remote's default branch."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from mkbench.errors import CannotJudge, Failed
from mkbench.judge.verdict import FAIL, NOT_JUDGED, PASS, Problem, count
from mkbench.pins.clone import scratch_clone
from mkbench.pins.git import TIMEOUT_S
from mkbench.pins.pin import LooseSha, read_pin, without_secrets


@dataclass(frozen=True)
class PinState:
    file: str
    verdict: str
    reason: str
    repo: str | None = None
    sha: str | None = None
    branch: str | None = None
    behind: int | None = None  # commits on the branch that the pin lacks


def check_pin(path: Path, *, online: bool, timeout_s: float = TIMEOUT_S) -> PinState:
    try:
        pin = read_pin(path)
    except LooseSha as error:
        return PinState(str(path), FAIL, str(error))
    unasked = f"{path}: {pin.sha} is well formed; its repository was not asked"
    state = PinState(str(path), PASS, unasked, without_secrets(pin.repo), pin.sha)
    if not online:
        return state
    try:
        with scratch_clone(pin, timeout_s) as clone:
            branch = clone.default_branch()
            clone.fetch("+HEAD:refs/tip")
            if pin.sha not in clone.history("refs/tip"):
                raise Failed(f"commit {pin.sha} is not on {branch}, which the remote's HEAD names")
            clone.require_paths(pin.sha)
            behind = len(clone.history(f"{pin.sha}..refs/tip"))
    except (Failed, CannotJudge) as error:
        word = FAIL if isinstance(error, Failed) else NOT_JUDGED
        return replace(state, verdict=word, reason=str(error))
    place = f"on {branch}, {count(behind, 'commit')} behind" if behind else f"the tip of {branch}"
    return replace(state, reason=f"{path}: {pin.sha} is {place}", branch=branch, behind=behind)


def pin_problems(states: Iterable[PinState]) -> list[Problem]:
    return [Problem(each.verdict, each.reason) for each in states if each.verdict != PASS]
