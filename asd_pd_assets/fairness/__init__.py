"""Fairness by equivalence testing: verdicts for any model's predictions, and power analysis for a study.

Exports load on first access, so that importing `fairness.terms` loads neither NumPy nor polars.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from asd_pd_assets.errors import InputError

if TYPE_CHECKING:
    from asd_pd_assets.fairness.auditing import Audit, audit, compare
    from asd_pd_assets.fairness.overall import Overall
    from asd_pd_assets.fairness.planning import implied_ratios, power, power_curves

__all__ = ["Audit", "InputError", "Overall", "audit", "compare", "implied_ratios", "power", "power_curves"]

_SUBMODULE_BY_EXPORT = {
    "Audit": "auditing",
    "audit": "auditing",
    "compare": "auditing",
    "Overall": "overall",
    "implied_ratios": "planning",
    "power": "planning",
    "power_curves": "planning",
}

# Hidden from type checkers, which would otherwise accept any misspelt attribute.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _SUBMODULE_BY_EXPORT:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_SUBMODULE_BY_EXPORT[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
