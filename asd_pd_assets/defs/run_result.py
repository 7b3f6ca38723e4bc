"""What `refresh` returns."""

from dataclasses import dataclass, field


@dataclass
class RunResult:
    """The result of `refresh`.

    Attributes:
        computed: The recomputed partitions, by asset key.
        errors: The errors of assets and blocking checks. Each stopped all downstream assets.
        failures: The failures of models. They stop no other asset.
        warnings: The messages of failed checks that do not block.
    """

    computed: dict[str, list[str]] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
