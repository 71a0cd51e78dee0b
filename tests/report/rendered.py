"""Reads HTML and Markdown as their readers would."""

from markdown_it import MarkdownIt

NAME = "=1+1<img src=x>|*a*$\\b$[b]&lt;"
PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def opened(browser, path):
    """Offline. It fails on any console message, any dialog, and any request but the page's own."""
    page, events = browser.new_context(offline=True).new_page(), []
    for kind in ("console", "pageerror", "dialog", "requestfailed"):
        page.on(kind, events.append)
    page.on("request", lambda request: request.url == path.as_uri() or events.append(request))
    page.goto(path.as_uri())
    assert not events
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    return page


def texts_in(markdown_text):
    """Each cell or paragraph as it reads. It fails if any holds markup other than bold."""
    inlines = [token for token in PARSER.parse(markdown_text) if token.type == "inline"]
    kinds = {child.type for token in inlines for child in token.children}
    assert kinds <= {"text", "strong_open", "strong_close"}
    return ["".join(child.content for child in token.children) for token in inlines]
