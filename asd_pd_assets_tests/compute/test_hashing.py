import json
import os
import subprocess
import sys
import time
from dataclasses import make_dataclass
from pathlib import Path

import numpy as np
import pytest

from asd_pd_assets.compute import memo
from asd_pd_assets.compute.hashing import hash_path, hash_value
from asd_pd_assets.compute.task import CachedTaskResult
from asd_pd_assets.study.sections.evaluation import EvaluationSettings
from asd_pd_assets_tests.compute import sample_tasks
from asd_pd_assets_tests.compute.file_edits import replace_preserving_size_and_mtime


def test_hash_value_distinguishes_types_order_and_nesting():
    first_class, second_class = (make_dataclass(name, ["value"]) for name in ("First", "Second"))
    values = [
        *(None, 1, 1.0, True, "1", b"1", [1], [[1]], [[1], 2], [[1, 2]], ["a", "b"], ["ab"]),
        *({"a": 1, "b": 2}, {"b": 2, "a": 1}, [("a", 1), ("b", 2)], {1, 2}, {1, 3}),
        *(np.zeros((2, 3)), np.ones((2, 3)), np.zeros((3, 2)), np.zeros((2, 3), np.int64)),
        *(np.zeros((2, 3), np.float32), np.array(["x"], object), np.array(["y"], object)),
        *(first_class(1), first_class(2), second_class(1), EvaluationSettings(), EvaluationSettings(seed=1)),
        *(sample_tasks.read_file, sample_tasks.compute_square),
        *(CachedTaskResult(Path("a.npz")), CachedTaskResult(Path("b.npz"))),
    ]
    assert len(set(map(hash_value, values))) == len(values)


def test_hash_value_ignores_memory_layout_and_cache_location():
    array = np.arange(6).reshape(2, 3)
    assert hash_value(array) == hash_value(np.asfortranarray(array))
    assert hash_value(CachedTaskResult(Path("a/key.npz"))) == hash_value(CachedTaskResult(Path("b/key.npz")))


def test_hash_value_is_equal_across_processes():
    program = (
        "import numpy; from asd_pd_assets.compute.hashing import hash_value;"
        "print(hash_value([set('abcdef'), numpy.array(['text'], object)]))"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": "1"}, text=True
    )
    assert output.strip() == hash_value([set("abcdef"), np.array(["text"], object)])


@pytest.mark.parametrize("value", [lambda: 1, object(), [{"nested": object()}]])
def test_hash_value_rejects_values_without_a_stable_representation(value):
    with pytest.raises(TypeError, match="plain values"):
        hash_value(value)


def test_file_is_hashed_by_content_not_path(tmp_path):
    first, second = tmp_path / "a", tmp_path / "b"
    first.write_text("same")
    second.write_text("same")
    directory_digest = hash_value(tmp_path)
    assert hash_value(first) == hash_value(second)
    second.write_text("other")
    assert hash_value(first) != hash_value(second)
    assert hash_value(tmp_path) != directory_digest


def test_directory_hash_detects_an_edit_that_preserves_size_and_mtime(tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 2**40)  # Every file is old enough to be memoized.
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / "voice.wav").write_bytes(b"one")
    before = hash_value(tmp_path / "a")
    time.sleep(0.02)  # File timestamps advance once per kernel tick.
    replace_preserving_size_and_mtime(tmp_path / "a" / "voice.wav", b"one", b"two")
    assert hash_value(tmp_path / "a") != before
    (tmp_path / "b").mkdir()
    (tmp_path / "b" / "voice.wav").write_bytes(b"one")
    assert hash_value(tmp_path / "b") == before


def test_directory_hash_covers_file_names_and_skips_symlink_cycles(tmp_path):
    (tmp_path / "a").write_text("content")
    before = hash_path(tmp_path)
    (tmp_path / "cycle").symlink_to(tmp_path)
    assert hash_path(tmp_path) == before
    (tmp_path / "a").rename(tmp_path / "b")
    assert hash_path(tmp_path) != before


def test_missing_file_differs_from_empty_file(tmp_path):
    (tmp_path / "empty").touch()
    assert hash_path(tmp_path / "missing") != hash_path(tmp_path / "empty")


@pytest.mark.parametrize(
    ("content", "expected"), [('{"used": "stored", "unused": 1}', "stored"), ('{"used": ', "computed")]
)
def test_memo_file_retains_only_used_values_and_tolerates_corruption(
    content, expected, tmp_path, monkeypatch
):
    monkeypatch.setattr(memo, "_values", {})
    path = tmp_path / "memo.json"
    path.write_text(content)
    with memo.use_memo_file(path):
        assert memo.memoize("used", lambda: "computed") == expected
    assert json.loads(path.read_text()) == {"used": expected}
