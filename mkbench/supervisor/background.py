"""Finds the cell that owns the GPU while `overlap` times another."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from mkbench.engine.bench import Bench
from mkbench.engine.jobs.overlap import Background
from mkbench.errors import BadInput
from mkbench.spec.narrow import Choice, one_cell
from mkbench.spec.target import Target, find_target
from mkbench.supervisor.client import Host
from mkbench.supervisor.source import fetched

STREAMING = Path(__file__).with_name("streaming")


@contextmanager
def background_cell(target: str | None, choice: Choice, *, on_gpu: bool) -> Iterator[Background]:
    """Finds the background cell. A pinned family's files last as long as the `with` block."""
    with ExitStack() as stack:
        try:
            found = find_target(target) if target else Target(STREAMING, None)
            source = stack.enter_context(fetched(found))
            with Host(source) as host:
                sweep = one_cell(host.read_sweep(), host.outline, choice)
                host.check_inputs(sweep)
                cpu_lane = None if on_gpu or choice.lanes else host.call(Bench.cpu_lane, sweep)
        except BadInput as error:
            cause = re.sub(r"^--(?=shape|lane|set)", "--beside-", str(error))
            raise BadInput(cause if cause != str(error) else f"--beside: {cause}") from error
        yield Background(source.target.folder, sweep, cpu_lane)
