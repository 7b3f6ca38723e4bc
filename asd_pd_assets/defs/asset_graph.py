"""Building a study's asset definitions, and reading the dependency graph from them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import dagster as dg

from asd_pd_assets.defs.assets import (
    coefficients,
    evaluation,
    external_data,
    external_models,
    external_results,
    fairness,
    imported,
    recommendation,
    report,
    root,
    screening_analysis,
    screening_data,
    screening_models,
    speech_data,
    speech_evidence,
    speech_features,
    speech_models,
    submission,
)
from asd_pd_assets.defs.decorators import get_computation
from asd_pd_assets.defs.keys import SOURCE_PREFIX
from asd_pd_assets.defs.partitions import read_dimensions
from asd_pd_assets.incremental.graph import AssetGraph, AssetNode
from asd_pd_assets.study.study import Study

# Takes the study and the keys of the assets that are defined so far.
AssetFactory = Callable[[Study, Sequence[str]], Iterable[dg.AssetsDefinition]]

# A factory can select only the assets of those before it.
ASSET_FACTORIES: tuple[AssetFactory, ...] = (
    root.build_root_assets,
    screening_data.build_data_assets,
    screening_models.build_model_assets,
    external_data.build_data_assets,
    external_models.build_model_assets,
    speech_data.build_data_assets,
    speech_features.build_feature_assets,
    speech_models.build_model_assets,
    imported.build_import_assets,
    # Factories of derived predictions belong here: after the base predictions, before all evaluation.
    screening_analysis.build_analysis_assets,
    speech_evidence.build_evidence_assets,
    evaluation.build_evaluation_assets,
    recommendation.build_recommendation_assets,
    coefficients.build_coefficient_assets,
    external_results.build_result_assets,
    fairness.build_fairness_assets,
    submission.build_submission_assets,
    report.build_report_assets,
)


class StudyAssets:
    """The Dagster definitions of a study by node name, and the graph that they define."""

    def __init__(self, study: Study, factories: Sequence[AssetFactory] = ASSET_FACTORIES) -> None:
        self.definitions: dict[str, dg.AssetsDefinition] = {}
        nodes: list[AssetNode] = []
        for build_assets in factories:
            for definition in build_assets(study, [key for node in nodes for key in node.keys]):
                nodes.append(_read_node(definition, study))
                self.definitions[nodes[-1].name] = definition
        self.graph = AssetGraph(study, nodes)


def _read_node(definition: dg.AssetsDefinition, study: Study) -> AssetNode:
    computation = get_computation(definition)
    keys_by_table = {key.path[-1]: key.to_user_string() for key in definition.keys}
    node = AssetNode(
        tuple(keys_by_table[table.name] for table in computation.tables),
        computation,
        frozenset(key.to_user_string() for key in definition.dependency_keys if key.path[0] != SOURCE_PREFIX),
    )
    if definition.partitions_def is None:
        return node
    if node.benchmark is None:
        raise ValueError(f"A partitioned asset's key must start with a benchmark, but got {node.name!r}.")
    return replace(node, dimensions=read_dimensions(definition.partitions_def, study, node.benchmark))
