"""Shows the commits and files that moving a pin would bring in."""

from mkbench.judge.verdict import count
from mkbench.pins.bump import Bump
from mkbench.report.page import Page


def show_bump(out: Page, bump: Bump) -> None:
    out.line(f"{bump.old} -> {bump.new}")
    kind = "a fast-forward"
    if not bump.fast_forward:
        kind = f"NOT a fast-forward, since it drops {count(len(bump.dropped), 'commit')}"
    out.line(f"{count(len(bump.commits), 'commit')}; {kind}.")
    for title, commits in (("commits", bump.commits), ("dropped commits", bump.dropped)):
        if commits:
            out.heading(f"{title}, oldest first")
        for each in commits:
            out.line(f"{each.sha[:12]}  {each.date}  {each.subject}")
    files = {"added": bump.added, "changed": bump.changed, "removed": bump.removed}
    out.heading("kernel files: " + ", ".join(f"{len(v)} {word}" for word, v in files.items()))
    for word, names in (files | {"other": bump.other_files}).items():
        for name in names:
            out.line(f"{word:<8} {name}")
