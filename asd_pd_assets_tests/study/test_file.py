import re
import tomllib

import pytest

from asd_pd_assets.errors import InputError
from asd_pd_assets.study.file import add_sources, create_lake, load_study, set_value, unregister_source
from asd_pd_assets.study.sections.screening import ScreeningSource
from asd_pd_assets.study.study import Study
from asd_pd_assets.study.template import render_template


def add_screening_source(lake, name, directory):
    add_sources(lake, "screening.sources", [ScreeningSource(name=name, path=directory / name)])


def test_template_comments_match_the_defaults():
    uncommented = re.sub(r"^# (\w+ = )", r"\1", render_template(), flags=re.MULTILINE)
    assert "protocol" in tomllib.loads(uncommented)["screening"]
    assert Study.model_validate(tomllib.loads(uncommented)) == Study()


def test_first_source_drops_simulated_settings_and_keeps_user_settings(tmp_path):
    set_value(tmp_path, "screening.protocol", "paper")
    simulated = load_study(tmp_path)
    add_screening_source(tmp_path, "mine.csv", tmp_path.parent)
    real = load_study(tmp_path)
    assert (simulated.simulated, real.simulated) == (True, False)
    assert simulated.screening.protocol == real.screening.protocol == "paper"
    assert simulated.screening.grids and simulated.speech.sources
    assert not real.screening.grids and not real.speech.sources


def test_edits_preserve_comments_order_and_special_characters(tmp_path):
    create_lake(tmp_path)
    with (tmp_path / "study.toml").open("a") as file:
        file.write("# my note\n")
    for name in ('b "é\\.csv', "a.csv", "c.csv", 'b "é\\.csv'):
        add_screening_source(tmp_path, name, tmp_path / "inbox")
    set_value(tmp_path, "screening.grids.logistic.C", [1, 2])
    set_value(tmp_path, "screening.hap.variance", 3)
    set_value(tmp_path, "screening.seed", 7)
    set_value(tmp_path, "screening.seed", None)
    unregister_source(tmp_path, "a.csv")
    moved = tmp_path.rename(tmp_path.with_name(tmp_path.name + "-moved"))
    settings = load_study(moved).screening
    assert [source.path for source in settings.sources] == [
        moved / "inbox" / n for n in ('b "é\\.csv', "c.csv")
    ]
    assert (settings.grids, settings.hap.variance, settings.seed) == ({"logistic": {"C": [1, 2]}}, 3, 42)
    assert "# my note" in (moved / "study.toml").read_text()


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("screening.protocl", "paper", "Did you mean screening.protocol"),
        ("screening.protocol", "loose", "'strict' or 'paper' .got 'loose'"),
        ("screening.grids.logistic.C", [], "at least one value"),
        ("schedule.timezone", "Mars/Olympus", "IANA"),
        ("schedule.cron", "weekly please", "five fields"),
    ],
)
def test_set_value_rejects_an_invalid_value_without_writing(tmp_path, key, value, message):
    create_lake(tmp_path)
    with pytest.raises(InputError, match=message):
        set_value(tmp_path, key, value)
    assert (tmp_path / "study.toml").read_text() == render_template()


def test_invalid_toml_error_gives_file_and_line(tmp_path):
    (tmp_path / "study.toml").write_text("[screening]\nseed = = 1\n")
    with pytest.raises(InputError, match=r"study.toml.*line 2"):
        load_study(tmp_path)
