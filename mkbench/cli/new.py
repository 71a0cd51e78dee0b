import os
import re
import shlex
from pathlib import Path
from string import Template

import click

from mkbench.cli.common import exits, json_or_terminal
from mkbench.errors import BadInput
from mkbench.files import write_whole
from mkbench.paths import PACKAGE

MAX_NAME = 100


@click.command("new")
@exits
@click.argument("folder", metavar="NAME", type=click.Path(path_type=Path))
def command(folder: Path) -> int:
    """Write a working family and sweep to start from, in a new folder NAME."""
    name = folder.absolute().name
    if len(name) > MAX_NAME or not re.fullmatch(r"\w[\w.-]*", name):
        allowed = f"up to {MAX_NAME} letters, digits, '_', '-' and '.'"
        raise BadInput(f"a name is {allowed}: {name[:200]!r}")
    starters = {
        "family.py": "family.py.in",
        f"{name}.cu": "kernel.cu.in",
        f"{name}.yaml": "sweep.yaml.in",
    }
    if taken := [folder / file for file in starters if os.path.lexists(folder / file)]:
        raise BadInput(f"{taken[0]} exists, so nothing was written")
    for file, starter in starters.items():
        text = (PACKAGE / "starter" / starter).read_text(encoding="utf-8")
        write_whole(folder / file, Template(text).substitute(name=name))
    written = [str(folder / file) for file in starters]
    sweep = shlex.quote(str(folder) if folder.parts[1:] else f"./{folder}")
    steps = [f"mkbench {step} {sweep}" for step in ("build", "exact", "sweep")]
    if out := json_or_terminal(lambda: {"files": written, "next": steps}):
        out.line(f"Wrote {', '.join(written)}. Next:")
        for step in steps:
            out.line(f"  {step}")
        out.line("Without a GPU, add --device cpu to the last two.")
    return 0
