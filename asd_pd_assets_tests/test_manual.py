import re
import shlex
import shutil
import tomllib

import polars as pl
import pytest
import typer

from asd_pd_assets import Lake, add_speech, refresh, set_setting
from asd_pd_assets.cli.main import app
from asd_pd_assets.lake.reference import render_table_reference
from asd_pd_assets.study.study import Study
from asd_pd_assets_tests.factories.corpora import write_manifest
from asd_pd_assets_tests.factories.lakes import run_sql, shrink_study
from asd_pd_assets_tests.manual import PAGES, ROOT, read_code_blocks, run_shell

CLI = typer.main.get_command(app)
SQL_QUERIES = read_code_blocks("docs/sql.md", "sql")


def parametrize_over_manual(name, extract):
    """Make one test case of each item that `extract(page)` returns. Collection fails if there is none."""
    cases = [
        pytest.param(page, item, id=f"{page.name}-{index}")
        for page in PAGES
        for index, item in enumerate(dict.fromkeys(extract(page)))
    ]
    assert cases, f"The manual has no {name}."
    return pytest.mark.parametrize(("page", name), cases)


def find_links(page):
    return re.findall(r"\]\((?!https?:)([^)]*)\)", page.read_text())


def find_shell_commands(page):
    script = "".join(read_code_blocks(page, "(?:ba)?sh")).replace("\\\n", " ")
    return re.findall(r"^(?:\S*/)?asd-pd (.*)", script, re.MULTILINE)


def find_inline_commands(page):
    return re.findall(r"`asd-pd ([a-z][^`]*)`", page.read_text())


def resolve_command(words):
    """Return the subcommand that the first of `words` name, and the remaining words."""
    command = CLI
    while words and hasattr(command, "commands"):
        command, words = command.commands[words[0]], words[1:]
    return command, words


@parametrize_over_manual("link", find_links)
def test_link_resolves_to_file_and_heading(page, link):
    target, _, anchor = link.partition("#")
    path = page.parent / target if target else page
    assert path.exists()
    if anchor:
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
        assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


def test_every_page_is_linked_from_another():
    targets = {
        (page.parent / link.partition("#")[0]).resolve() for page in PAGES for link in find_links(page)
    }
    assert not set(ROOT.resolve().glob("docs/*.md")) - targets


@parametrize_over_manual("line", find_shell_commands)
def test_shell_command_parses(page, line):
    command, arguments = resolve_command(shlex.split(line, comments=True))
    assert command.make_context("asd-pd", arguments).params


@parametrize_over_manual("line", find_inline_commands)
def test_inline_command_has_known_options(page, line):
    command, arguments = resolve_command(line.split())
    known_options = {"--help", *(option for parameter in command.params for option in parameter.opts)}
    assert {argument for argument in arguments if argument.startswith("--")} <= known_options


@parametrize_over_manual("block", lambda page: read_code_blocks(page, "toml"))
def test_settings_block_is_valid(page, block):
    assert Study.model_validate(tomllib.loads(block)).model_fields_set


def test_table_reference_is_current():
    assert (ROOT / "docs/tables.md").read_text().strip() == render_table_reference(), "run `make docs`"


def test_screening_queries_return_rows(finished_lake):
    queries = [query for query in SQL_QUERIES if "speech_summary" not in query]
    assert len(queries) == 12
    assert not [query for query in queries if Lake(finished_lake).run_query(query).to_pandas().empty]


@pytest.mark.slow
def test_speech_query_returns_rows(tmp_path):
    (query,) = [query for query in SQL_QUERIES if "speech_summary" in query]
    lake = Lake(tmp_path / "lake")
    add_speech(lake, write_manifest(tmp_path / "clinic.csv", 6, 8, later=2))
    set_setting(lake, "speech.seeds", [0])
    set_setting(lake, "speech.settings", ["all_stage"])
    shrink_study(lake.root)
    refresh(lake, assets=["speech/speech_summary"])
    assert "demographics" in lake.run_query(query)["model"]


def test_imports_follow_architecture_diagram():
    edges = re.findall(r"(\w+) --> (\w+)", read_code_blocks("docs/architecture.md", "mermaid")[0])
    packages = {path.parent.name for path in ROOT.glob("asd_pd_assets/*/__init__.py")}

    def find_reachable(package):
        return {package}.union(*(find_reachable(target) for source, target in edges if source == package))

    assert find_reachable("cli") == packages
    for package in packages:
        text = "".join(path.read_text() for path in (ROOT / "asd_pd_assets" / package).rglob("*.py"))
        imported = set(re.findall(r"from asd_pd_assets\.(\w+)", text)) & packages
        assert (
            {target for source, target in edges if source == package} <= imported <= find_reachable(package)
        )


@pytest.mark.slow
def test_extending_examples_benchmark_custom_classifier(tmp_path):
    benchmark, predict = read_code_blocks("docs/extending.md", "sh")
    assert "Leaderboard" in run_shell(benchmark, tmp_path)
    lake = Lake(tmp_path / "cancer_lake")
    leaderboard = lake.table("leaderboard").filter(model="boosting")
    assert leaderboard["variant"].sort().to_list() == ["default", "tuned"]
    assert leaderboard["auc"].min() > 0.97
    assert leaderboard["ece", "robustness", "hap"].null_count().row(0) == (0, 0, 0)
    assert lake.table("importance").filter(model="boosting")["feature"].n_unique() == 30
    scored = pl.read_csv(run_shell(predict, tmp_path).encode())
    # The final model has been fitted on every record, so its scores only approximate the outer folds'.
    stored = (
        lake.table("predictions")
        .filter(model="boosting", variant=scored["variant"][0], split="test")
        .join(scored.with_columns(item=pl.format("cancer.csv:{}", "row")), on="item")
    )
    assert stored.height == lake.table("screening_records").height == 569
    assert (stored["score_right"] - stored["score"]).abs().mean() < 0.05
    assert stored["threshold_right"].to_numpy() == pytest.approx(stored["final_threshold"].to_numpy())


@pytest.mark.slow
def test_operation_examples_run(finished_lake, tmp_path):
    lake = shutil.copytree(finished_lake, tmp_path / "data_lake")
    (tmp_path / "example.py").write_text(read_code_blocks("docs/operation.md", "python")[0])
    script = [
        *read_code_blocks("docs/operation.md", "sh"),
        "python example.py\n",
        *read_code_blocks("docs/sql.md", "sh"),
    ]
    assert "cohort,model,variant,f1,auc" in run_shell("".join(script), tmp_path)
    assert run_sql(lake, "SELECT max(candidate) AS last FROM cv_predictions WHERE model = 'logistic'") == [
        {"last": 2}
    ]
