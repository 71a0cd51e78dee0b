"""The command line. Each command imports what it needs when it runs, so --help stays quick."""

from importlib import import_module

import click

from mkbench import __version__
from mkbench.cli.group import Commands

_MODULES = (  # each has one `command`
    *("sweep", "exact", "stamps", "profile", "tune", "fit", "overlap", "build", "listing"),
    *("search", "steps"),
    *("doctor", "new", "show", "compare", "merge", "report", "trace", "pins", "nightly"),
    *("suite", "export"),
)


@click.group(
    cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__)
def main() -> None:
    """Tell whether a GPU kernel is right, whether it is faster, and why.

    \b
    Exit codes: 0 pass; 1 wrong, slower, faulted or timed out;
                2 bad usage or input; 3 could not judge.
    """


for _name in _MODULES:
    main.add_command(import_module(f"{__name__}.{_name}").command)
