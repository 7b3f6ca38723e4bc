import json

import polars as pl

from asd_pd_assets.cli.options import OutputFormat
from asd_pd_assets.cli.output import print_table

FRAME = pl.DataFrame(
    {"=name": ["=1+1", "-2", "\x1b[31m[red]", None], "value": [-1.5, float("inf"), 1e-5, None]}
)


def test_print_table_escapes_formulas_in_csv(capsys):
    print_table(FRAME, OutputFormat.CSV)
    assert capsys.readouterr().out.splitlines()[:3] == ["'=name,value", "'=1+1,-1.5", "-2,inf"]


def test_print_table_writes_json_rows(capsys):
    print_table(FRAME, OutputFormat.JSON)
    assert json.loads(capsys.readouterr().out)[:2] == [
        {"=name": "=1+1", "value": -1.5},
        {"=name": "-2", "value": None},
    ]


def test_print_table_replaces_terminal_escapes(capsys):
    print_table(FRAME)
    stdout = capsys.readouterr().out
    assert "\x1b" not in stdout
    assert "[red]" in stdout
    assert "1.00e-05" in stdout
