import polars as pl
import pytest

from asd_pd_assets.errors import InputError
from asd_pd_assets.readers import values


@pytest.mark.parametrize(
    ("cells", "positive"),
    [
        (["YES", "no", None], None),
        (["True", "FALSE", "unknown"], None),
        (["1.0", "0,0", None], None),
        (["Yes.", "no", None], None),
        ([True, False, None], None),
        ([1.0, 0.0, None], None),
        ([2, 1, None], "2"),
        ([0, 1, None], "0"),
        (["ASD", "Control", None], "asd"),
        (["ASD", "None", None], "asd"),
        (["1", "0", None], "ASD"),
    ],
)
def test_parse_binary_accepts_known_encodings(cells, positive):
    assert values.parse_binary(pl.Series(cells), positive=positive, location="x").to_list() == [1, 0, None]


@pytest.mark.parametrize(
    ("cells", "positive", "message"),
    [
        ([1, 2], None, "row 8 holds '2'"),
        (["ASD", "Control"], None, "--positive"),
        (["ASD", "Control"], "PD", "not among its values"),
        (["1", "1"], "2", "not among its values"),
        (["a", "b", "b", "c"], "a", "two classes, but row 10 holds 'c'"),
    ],
)
def test_parse_binary_rejects_ambiguous_classes(cells, positive, message):
    with pytest.raises(InputError, match=message):
        values.parse_binary(
            pl.Series(cells), positive=positive, location="x", row_numbers=pl.Series(range(7, 11))
        )


def test_parse_numbers_accepts_decimal_commas():
    parsed = values.parse_numbers(
        pl.Series(["0,5", "1,234", "\u22122", "1e-3", "\uff17", "None"]), location="x"
    )
    assert parsed.to_list() == [0.5, 1.234, -2, 0.001, 7, None]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1,234", "12"], "decimals or thousands"),
        (["1.234", "0,5"], "thousands"),
        (["inf"], "finite"),
        (["5%"], "'5%'"),
    ],
)
def test_parse_numbers_rejects_invalid_values(cells, message):
    with pytest.raises(InputError, match=message):
        values.parse_numbers(pl.Series(cells), location="x")


def test_parse_sex_requires_female_for_codes():
    assert values.parse_sex(pl.Series(["F", "Male", "Non-binary"]), location="x").to_list() == [
        "female",
        "male",
        "other",
    ]
    assert values.parse_sex(pl.Series([0, 1]), female="0", location="x").to_list() == ["female", "male"]
    with pytest.raises(InputError, match="codes differ"):
        values.parse_sex(pl.Series([0, 1]), location="x")


def test_parse_categories_merges_only_spelling_variants():
    variants = pl.Series(["White European", "white-european", "White European", "White European '"])
    assert values.parse_categories(variants).to_list() == ["White European"] * 4
    different = pl.Series(["A+", "A-", "<25", ">25", "1.5", "15", "-1", "1", "01", "=1+1", None])
    assert values.parse_categories(different).equals(different)
