"""Real data for tests. It is not part of the project, so tests that need it skip without it."""

import os
from pathlib import Path

import pytest

SHARED_DATA_ROOT = Path(os.environ.get("ASD_PD_TEST_DATA", Path(__file__).parents[2] / "shared"))


def require_shared_path(relative_path):
    path = SHARED_DATA_ROOT / relative_path
    if not path.exists():
        pytest.skip(f"needs {relative_path} under ASD_PD_TEST_DATA")
    return path
