"""The parent's side of `overlap`: find the background cell, and run each variant beside it."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from mkbench.engine.messages import Background, Working
from mkbench.errors import BadInput
from mkbench.record.types import Cell, Overlap
from mkbench.record.writer import RecordWriter
from mkbench.spec.narrow import Choice, one_cell
from mkbench.spec.target import Target, find_target
from mkbench.supervisor.client import WorkerLost
from mkbench.supervisor.host import Host
from mkbench.supervisor.runner import Progress, lost_cells
from mkbench.supervisor.source import fetched

STREAMING = Path(__file__).with_name("streaming")


@contextmanager
def background_cell(target: str | None, choice: Choice, *, on_gpu: bool) -> Iterator[Background]:
    """A pinned family's files last as long as the `with` block."""
    with ExitStack() as stack:
        try:
            found = find_target(target) if target else Target(STREAMING, None)
            source = stack.enter_context(fetched(found))
            with Host(source) as host:
                sweep = one_cell(host.read_sweep(), host.outline, choice)
                host.check_inputs(sweep)
                cpu_lane = None if on_gpu or choice.lanes else host.call("cpu_lane", sweep)
        except BadInput as error:
            cause = re.sub(r"^--(?=shape|lane|set)", "--beside-", str(error))
            raise BadInput(cause if cause != str(error) else f"--beside: {cause}") from error
        yield Background(source.target.folder, sweep, cpu_lane)


def overlap_variants(
    background: Background, host: Host, writer: RecordWriter, progress: Progress
) -> None:
    """A fault or a hang costs one variant."""
    run = writer.run
    for done, variant in enumerate(run.variants):

        def listen(message: Any, done: int = done) -> None:
            if isinstance(message, Working):
                progress(done, len(run.variants), str(run.variants[done]), message.doing)
            elif isinstance(message, Cell | Overlap):
                writer.add(message)

        host.ready()
        try:
            host.call("overlap", run.sweep, variant, background, listen=listen)
        except WorkerLost as lost:
            written = {item.key for item in writer.items}
            cells = (c for each in run.sweep.shapes for c in lost_cells(run, each, variant, lost))
            for cell in (each for each in cells if each.key not in written):
                writer.add(cell)
