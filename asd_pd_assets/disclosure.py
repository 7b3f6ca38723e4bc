"""Messages that carry their counts as data, so that a published version can suppress the small ones."""

from dataclasses import dataclass
from string.templatelib import Template
from typing import Self

# A subject count from 1 to MIN_CELL_COUNT - 1 is never published.
MIN_CELL_COUNT = 5


def is_small_count(count: float) -> bool:
    return 0 < count < MIN_CELL_COUNT


@dataclass(frozen=True)
class Count:
    """A count of subjects or of their records."""

    value: int

    def format_text(self, *, suppress: bool) -> str:
        if suppress and is_small_count(self.value):
            return f"fewer than {MIN_CELL_COUNT}"
        return f"{self.value:,}"


@dataclass(frozen=True)
class PartCount:
    """A count of `part` out of `total` subjects or records. A small `total - part` is suppressed too."""

    part: int
    total: int

    def format_text(self, *, suppress: bool) -> str:
        if suppress and is_small_count(self.total):
            return Count(self.total).format_text(suppress=True)
        if suppress and is_small_count(self.total - self.part) and not is_small_count(self.part):
            return f"all but a few of {self.total:,}"
        return f"{Count(self.part).format_text(suppress=suppress)} of {self.total:,}"


class Message(str):
    """A template formatted with exact counts. `public_text` is the same text with small counts suppressed."""

    public_text: str

    def __new__(cls, template: Template) -> Self:
        message = super().__new__(cls, _format_template(template, suppress=False))
        message.public_text = _format_template(template, suppress=True)
        return message


def _format_template(template: Template, *, suppress: bool) -> str:
    parts = []
    for item in template:
        if isinstance(item, str):
            parts.append(item)
        elif isinstance(item.value, Count | PartCount):
            parts.append(item.value.format_text(suppress=suppress))
        elif isinstance(item.value, Template):
            parts.append(_format_template(item.value, suppress=suppress))
        else:
            parts.append(format(item.value, item.format_spec))
    return "".join(parts)
