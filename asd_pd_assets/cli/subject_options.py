"""The options that identify each row's subject."""

from typing import Annotated

import typer

from asd_pd_assets.errors import InputError

SubjectOption = Annotated[
    str | None,
    typer.Option(metavar="COL", help="The column that identifies the person. Detected by default."),
]
SubjectPatternOption = Annotated[
    str | None,
    typer.Option(metavar="REGEX", help="Its first group extracts the person from --subject, as in '^(.+)_'."),
]
NoSubjectOption = Annotated[bool, typer.Option("--no-subject", help="Every row is a different person.")]


def combine_subject_options(subject: str | None, no_subject: bool) -> str | None:
    """Return the `subject` argument of `resolve_subjects`."""
    from asd_pd_assets.readers.subjects import NO_SUBJECT

    if no_subject and subject:
        raise InputError(f"--no-subject excludes --subject, but --subject is {subject!r}.")
    return NO_SUBJECT if no_subject else subject
