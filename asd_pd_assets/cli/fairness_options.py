"""The options that `audit` and `power` share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from asd_pd_assets.errors import InputError
from asd_pd_assets.fairness.terms import Contrast, Margin

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ContrastOption = Annotated[
    Contrast, typer.Option(help="How a group's rate is compared with the reference's.")
]
PlotOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Also plot the result, as a .png, .svg or .pdf file.")
]


def parse_margin(text: str) -> Margin:
    low, colon, high = text.partition(":")
    try:
        return (float(low), float(high)) if colon else float(low)
    except ValueError:
        raise InputError(f"a margin is LOW or LOW:HIGH, such as 0.9 or 0.8:1.5, but got {text!r}") from None


def save_plot(figure: Figure, path: Path) -> None:
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"a plot is a .png, .svg or .pdf file, but got {path}")
    try:
        figure.savefig(path, dpi=150)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from error
