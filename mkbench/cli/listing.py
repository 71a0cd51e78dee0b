import click

from mkbench.cli.common import exits, json_or_terminal


@click.command("list")
@exits
def command() -> int:
    """List the shipped sweeps and families, with their lanes and knobs."""
    from mkbench.engine.bench import Bench
    from mkbench.paths import builtin_families, builtin_sweeps
    from mkbench.report.listing import listing_document, show_listing
    from mkbench.spec.sweep_file import read_sweep_file
    from mkbench.supervisor.client import Worker

    sweeps = [read_sweep_file(path) for path in builtin_sweeps().values()]
    with Worker() as worker:
        families = [worker.call(Bench.load, folder) for folder in builtin_families().values()]
    document = listing_document(sweeps, families)
    if out := json_or_terminal(lambda: document):
        show_listing(out, document)
    return 0
