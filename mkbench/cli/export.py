import math
import os
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click

from mkbench.cli.common import exits, json_or_terminal, set_option, shape_option
from mkbench.errors import BadInput
from mkbench.files import first_bytes, write_whole
from mkbench.spec.gpu import DEFAULT_ARCH, Gpu, nominal

MOST_SHAPES = 1024


@click.command("export")
@exits
@click.option(
    "--to",
    "folder",
    required=True,
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The folder to write.",
)
@click.option(
    "--arch",
    metavar="sm_NN",
    help=f"Plan for the usual card of this.  [default: this machine's GPU, or {DEFAULT_ARCH}]",
)
@shape_option
@click.option("--lane", metavar="NAME", help="[default: the served one]")
@set_option
@click.option(
    "--table",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Take the knobs that won, from this table of winners.",
)
@click.option(
    "--test-all", is_flag=True, help="Give the test every shape, and not only the smallest."
)
@click.argument("target")
def command(
    target: str,
    folder: Path,
    arch: str | None,
    shapes: Sequence[str],
    lane: str | None,
    settings: Sequence[str],
    table: Path | None,
    test_all: bool,
) -> int:
    """Write a lane as cubins, a C header and a launcher that need only the CUDA driver.

    TARGET is as for `sweep`. It checks nothing, so run `mkbench exact` first. It needs no GPU.
    """
    import msgspec

    from mkbench.engine.bench import Bench
    from mkbench.export.files import MARK, PACKER, Export, files_of
    from mkbench.export.job import export
    from mkbench.export.model import Test
    from mkbench.report.progress import progress
    from mkbench.spec.narrow import Choice, main_cells
    from mkbench.spec.sweep import shape_text
    from mkbench.spec.table import winners_for, with_winner
    from mkbench.spec.target import find_target
    from mkbench.supervisor.client import Host
    from mkbench.supervisor.runner import listener
    from mkbench.supervisor.source import fetched

    try:
        gpu = nominal(arch or DEFAULT_ARCH)
    except ValueError as error:
        raise BadInput(f"--arch: {error}") from error
    if os.path.lexists(folder) and not folder.is_dir():
        raise BadInput(f"--to: {folder} is no folder")
    with fetched(find_target(target)) as source, Host(source) as host:
        choice = Choice(shapes=shapes, lanes=[lane or "served"], settings=settings)
        sweep = main_cells(replace(host.read_sweep(), baseline=None), host.outline, choice)
        if len(sweep.variants) > 1:
            listed = ", ".join(map(str, sweep.variants[:5]))
            raise BadInput(f"one lane with one setting is exported, so choose one of {listed}")
        if len(sweep.shapes) > MOST_SHAPES:
            raise BadInput(
                f"at most {MOST_SHAPES:,} shapes are exported, not {len(sweep.shapes):,}"
            )
        host.check_inputs(sweep)
        variant, defaults = sweep.variants[0], host.outline.defaults
        winners = winners_for(source.target.folder, sweep.family, variant.lane, table)
        if not arch and host.call(Bench.find_card, "auto").device == "cuda":
            gpu = msgspec.convert(host.open("cuda").gpu, Gpu)
        sizes = [math.prod(v for v in each.values() if type(v) is int) for each in sweep.shapes]
        done, tests = [], dict[int, Test]()
        with progress() as show:
            for index, shape in enumerate(sweep.shapes):
                own = with_winner(variant, winners, gpu, defaults | shape, defaults)
                tested = test_all or index == sizes.index(min(sizes))
                listen = listener(show, index, len(sizes), shape_text(shape))
                exported, test = host.call(export, sweep, shape, own, gpu, tested, listen=listen)
                done.append(exported)
                tests |= {index: test} if test else {}
        packer = first_bytes(source.target.folder / PACKER, 1 << 20) or None
    made = Export(sweep.family, variant, gpu, done, tests, packer)
    files = files_of(made)
    _require_own(folder, files, MARK.encode(), f"{made.name}.h")
    for name, content in files.items():
        write_whole(folder / name, content)
    build = f"cd {shlex.quote(str(folder))} && gcc -O2 {made.name}.c test.c -o test -ldl && ./test"
    document = dict(
        files=[str(folder / name) for name in files],
        gpu=gpu.to_json(),
        lane=variant.lane,
        shapes=[
            dict(
                shape=each.shape,
                knobs=each.knobs,
                cubins=[s.kernel.sha256[:16] for s in each.steps],
            )
            for each in done
        ],
        next=build,
    )
    if out := json_or_terminal(lambda: document):
        count = f"{len(done)} shape{'s' * (len(done) > 1)}"
        out.line(f"Wrote {variant} of {sweep.family} for {count} on {gpu.name} to {folder}:")
        out.line(f"  {' '.join(files)}")
        out.line(f"To test it: {build}")
    return 0


def _require_own(folder: Path, files: dict[str, bytes], mark: bytes, header: str) -> None:
    """Refuses to replace a file that no earlier export of this family wrote."""
    was_exported = mark in first_bytes(folder / header, 100)
    for name, content in files.items():
        path = folder / name
        is_ours = was_exported and (mark not in content[:100] or mark in first_bytes(path, 100))
        if os.path.lexists(path) and not is_ours:
            raise BadInput(f"{path} is of no earlier export of this family, so nothing was written")
