"""Writes a report's blocks as GitHub's Markdown, escaping any markup in users' text."""

import re

from mkbench.report.page import Block, Page

# Beyond markup proper: what GitHub turns into a link, a mention, an emoji or a formula.
_ACTIVE = re.compile(r"[\\`*_\[\]<>|&~#!$@]|:(?=[/a-z+_-])|(?<=www)\.", re.IGNORECASE)
_OPENS_A_BLOCK = re.compile(r"^(\d*)([-+=]|(?<=\d)[.)])")
# GitHub shows no coloured text.
_SWATCHES = {"faster": "🟩", "same": "⬜", "slower": "🟥", "undecided": "🟨", "failed": "❌"}


def markdown(page: Page) -> str:
    return "\n\n".join(map(_block, page.blocks)) + "\n"


def _block(block: Block) -> str:
    if block.kind == "table":
        header, *rows = ([_span(text.strip(), style) for text, style in row] for row in block.rows)
        rule = ["---" if index < block.left else "--:" for index in range(len(header))]
        return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
    text = "".join(_span(*each) for each in block.rows[0]).strip()
    return f"### {text}" if block.kind == "heading" else _OPENS_A_BLOCK.sub(r"\1\\\2", text)


def escaped(text: str) -> str:
    return _ACTIVE.sub(lambda found: "\\" + found[0], " ".join(text.split("\n")))


def _span(text: str, style: str) -> str:
    plain = escaped(text)
    if style in _SWATCHES:
        return f"{plain}\N{NO-BREAK SPACE}{_SWATCHES[style]}"
    return f"**{plain}**" if "bold" in style and text and text == text.strip() else plain
