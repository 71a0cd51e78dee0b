import click

from mkbench.cli.common import exits, print_json


@click.command("list")
@exits
def command(as_json: bool) -> int:
    """List the shipped sweeps and families, with their lanes and knobs."""
    from mkbench.engine.bench import Bench
    from mkbench.paths import builtin_families, builtin_sweeps
    from mkbench.report.listing import listing_document, show_listing
    from mkbench.report.terminal import Terminal
    from mkbench.spec.sweep_file import read_sweep_file
    from mkbench.supervisor.client import Worker

    sweeps = [read_sweep_file(path) for path in builtin_sweeps().values()]
    with Worker() as worker:
        families = [worker.call(Bench.load, folder) for folder in builtin_families().values()]
    document = listing_document(sweeps, families)
    if as_json:
        print_json(document)
    else:
        show_listing(Terminal(), document)
    return 0
