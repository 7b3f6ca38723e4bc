"""A table of several sites, and the computation of a study's assets without Dagster runs or workers."""

import inspect
from types import SimpleNamespace

import numpy as np
import polars as pl
from scipy.special import expit

from asd_pd_assets import add_screening
from asd_pd_assets.defs.asset_graph import StudyAssets
from asd_pd_assets.defs.context import NoData
from asd_pd_assets.incremental.computation import get_table_name
from asd_pd_assets.lake.store import Lake, concat_partitions
from asd_pd_assets.study.file import add_sources, load_study
from asd_pd_assets_tests.screening.training.tasks import run_tasks_inline


def create_site_table(sites, size=60, seed=0, shift=0.0):
    """Return `size` people for each of `sites`, whose true logit is 2 x - z + `shift`."""
    rng, count = np.random.default_rng(seed), len(sites) * size
    x, z = rng.normal(size=(2, count)).round(4)
    ill = (rng.random(count) < expit(2 * x - z + shift)).astype(int)
    return pl.DataFrame({"x": x, "z": z, "sex": rng.choice(["f", "m"], count), "ill": ill}).with_columns(
        hospital=np.repeat(sites, size)
    )


def add_table(directory, table, name="a.csv", **options):
    directory.mkdir(exist_ok=True)
    table.write_csv(directory / name)
    return add_screening(directory / "lake", directory / name, **options).summary


def use_small_models(lake, other_settings=(), folds=3):
    settings = {
        "screening.models": ["logistic"],
        "screening.folds": folds,
        "screening.grids": {"logistic": {"C": [0.05, 1.0]}},
        "evaluation.bootstrap_samples": 200,
        "speech.models": [],
    }
    add_sources(lake, "screening.sources", [], settings | dict(other_settings))


def compute_tables(lake, *keys, run_tasks=run_tasks_inline):
    """Call the functions of the assets `keys` and of their ancestors. Returns a frame by asset key."""
    graph, store, frames = StudyAssets(load_study(lake)).graph, Lake(lake), {}
    selected = graph.add_ancestors(graph.nodes_by_key[key].name for key in keys)
    for node in (graph.nodes[name] for name in graph.topological_order if name in selected):
        computation = node.computation
        for partition, values in node.partitions.items():
            upstream = graph.get_upstream_partitions(node.name, partition)
            inputs = {
                argument: concat_partitions(
                    get_table_name(pattern), [frames[key] for key in upstream[argument]]
                )
                for argument, pattern in computation.input_patterns.items()
            }
            context = SimpleNamespace(
                partition=values,
                run_tasks=run_tasks,
                save_artifact=store.save_artifact,
                resolve_path=store.resolve_file,
                read_previous_rows=lambda table: table.create_empty_frame(),
                has_rows=lambda table: False,
            )
            try:
                annotations = inspect.get_annotations(computation.function)
                inputs |= {
                    name: inputs[name].lazy() for name in inputs if annotations.get(name) is pl.LazyFrame
                }
                result = computation.function(context, **inputs, **computation.settings)
            except NoData:
                result = (pl.DataFrame(),) * len(node.keys)
            results = result if isinstance(result, tuple) else [result]
            for key, table, frame in zip(node.keys, computation.tables, results, strict=True):
                frames[key, partition] = table.conform_frame(frame, graph.get_constants(node.name) | values)
                table.require_unique_key(frames[key, partition])
    return {
        key: concat_partitions(
            get_table_name(key), [frame for (asset, _), frame in frames.items() if asset == key]
        )
        for key, _ in frames
    }
