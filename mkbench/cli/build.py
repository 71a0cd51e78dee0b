import re
from dataclasses import asdict

import click

from mkbench.cli.common import exits, print_json
from mkbench.errors import BadInput
from mkbench.spec.gpu import NOMINAL


@click.command("build")
@exits
@click.option(
    "--arch",
    "archs",
    multiple=True,
    metavar="sm_NN",
    help=f"Repeat it, or use commas, for several.  [default: {', '.join(NOMINAL)}]",
)
@click.argument("target", default="ksr")
def command(target: str, archs: tuple[str, ...], as_json: bool) -> int:
    """Compile, and report registers, spills, stack and the launch plan. Needs no GPU.

    TARGET is as for `sweep`, and defaults to ksr. A spill or a stack frame fails the build.
    """
    from mkbench.judge.build import judge_build
    from mkbench.report.build import show_builds
    from mkbench.report.progress import progress
    from mkbench.report.terminal import Terminal
    from mkbench.spec.target import find_target
    from mkbench.supervisor.host import Host
    from mkbench.supervisor.runner import build
    from mkbench.supervisor.source import fetched

    names = list(dict.fromkeys(name.strip() for each in archs for name in each.split(",")))
    for name in names:
        if not re.fullmatch(r"sm_[1-9][0-9]{1,2}[af]?", name):
            raise BadInput(f"--arch: {name[:60]!r} is not an architecture such as sm_90a")
    with fetched(find_target(target)) as source, Host(source) as host:
        sweep = host.read_sweep()
        with progress() as show:
            built = build(host, sweep, names or list(NOMINAL), show)
    verdict = judge_build(built)
    if as_json:
        print_json({**verdict.to_json(), "builds": [*map(asdict, built)]})
    else:
        terminal = Terminal()
        show_builds(terminal, built)
        terminal.verdict(verdict.word, verdict.reason)
    return verdict.exit_code
