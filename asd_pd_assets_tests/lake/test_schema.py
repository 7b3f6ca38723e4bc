import polars as pl
import pytest

from asd_pd_assets.lake.registry import get_all_tables
from asd_pd_assets.lake.schema import INTEGER, NUMBER, TEXT, Column, Table
from asd_pd_assets.lake.tables.core import MODELS, PREDICTIONS

COLUMNS = (Column("model", TEXT, ""), Column("fold", INTEGER, ""), Column("value", NUMBER, ""))
TABLE = Table("scores", "", COLUMNS, key=("model", "fold"), optional=("fold",))


def test_conform_frame_orders_casts_and_fills_optional_columns():
    frame = TABLE.conform_frame(pl.DataFrame({"value": [1, None]}), {"model": "m", "simulated": False})
    assert frame.schema == TABLE.create_empty_frame().schema
    assert frame.rows() == [("m", None, 1.0, False), ("m", None, None, False)]


@pytest.mark.parametrize("constants", [{}, {"model": None}], ids=str)
def test_conform_frame_rejects_missing_required_columns(constants):
    with pytest.raises(ValueError, match=r"'scores' .* required columns: \['model', 'value'\]"):
        TABLE.conform_frame(pl.DataFrame({"fold": [1]}), constants)


def test_conform_frame_accepts_nulls_in_a_required_column():
    frame = pl.DataFrame({"model": ["a", "b"], "value": [None, float("nan")]})
    assert TABLE.conform_frame(frame, {})["value"].to_list() == [None, None]


def test_conform_frame_rejects_undeclared_columns():
    with pytest.raises(ValueError, match=r"'scores' received undeclared columns: \['valeu'\]"):
        TABLE.conform_frame(pl.DataFrame({"model": ["m"], "valeu": [1.0]}), {})


@pytest.mark.parametrize("frame", [pl.DataFrame(), pl.DataFrame(schema={"fold": pl.Int64})], ids=["0", "1"])
def test_conform_frame_requires_no_columns_of_an_empty_frame(frame):
    assert TABLE.conform_frame(frame, {"simulated": False}).equals(TABLE.create_empty_frame())


def test_table_rejects_an_undeclared_optional_column():
    with pytest.raises(ValueError, match="flod"):
        Table("scores", "", COLUMNS, key=("model",), optional=("flod",))


def test_models_accepts_a_placeholder_row():
    row = pl.DataFrame([{"status": "unavailable", "reason": "No weights.", "control": False}])
    assert MODELS.conform_frame(row, {"benchmark": "speech", "model": "m"}).height == 1


@pytest.mark.parametrize("name", ["split", "subject", "item", "label", "score", "threshold", "predicted"])
def test_predictions_requires_each_input_of_the_metrics(name):
    row = pl.DataFrame([dict.fromkeys(PREDICTIONS.create_empty_frame().columns, 1)])
    with pytest.raises(ValueError, match=name):
        PREDICTIONS.conform_frame(row.drop(name), {})


def test_every_table_requires_its_benchmark_and_model():
    for table in get_all_tables().values():
        names = {"benchmark", "model"}.intersection(table.create_empty_frame().columns)
        assert names <= set(table.required_names), table.name
