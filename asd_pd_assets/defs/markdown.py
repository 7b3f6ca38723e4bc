"""Escaping of users' text for the descriptions that the UI renders as Markdown."""

import re

# The catalog shows a description's source, so punctuation without a meaning in Markdown is not escaped.
_MARKUP_PATTERN = re.compile(
    r"""[\\`*\[\]<>&~|]                # Inline markup.
    | (?<![^\W_])_ | _(?![^\W_])       # An underscore, except inside a word.
    | ^[-+#=] | (?<=\d)[.)](?!\S)      # The marker of a list item or a heading.
    """,
    re.VERBOSE,
)


def escape_markdown(text: str) -> str:
    """Return `text` on one line, with a backslash before each character that could be markup."""
    return _MARKUP_PATTERN.sub(r"\\\g<0>", " ".join(text.split()))


def unescape_markdown(markdown: str) -> str:
    return re.sub(r"\\(.)", r"\1", markdown)
