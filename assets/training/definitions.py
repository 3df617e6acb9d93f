"""The training assets."""

from collections.abc import Iterable, Iterator
from typing import Any

import dagster as dg
import polars as pl

from winnowrec.assets.cache.context import Result, RunContext
from winnowrec.assets.cache.metadata import ONE_OFF_SETTINGS, Materialization, materialized, preview
from winnowrec.assets.cache.resource import OWN_ASSETS, Pipeline
from winnowrec.data_lake.records.runs import RunRecord, summary_table
from winnowrec.data_lake.storage.current import Current
from winnowrec.models.recommenders import registry

from . import recipe, trainings

_INPUTS = ["interactions", "item_graphs"]
_CURVE_BAR = 30


@dg.multi_asset(
    name="joint_training",
    specs=[
        dg.AssetSpec(
            "modal_denoiser",
            description="JBM-Diff's diffusion denoisers, trained jointly with it. "
            "A row is one item's denoised vector in one modality.",
            deps=_INPUTS,
            code_version=recipe.code("jbm_diff"),
            kinds={"pytorch"},
            skippable=True,
        ),
        dg.AssetSpec(
            "jbm_diff",
            description="JBM-Diff, trained and evaluated. A row is one place in a user's list.",
            deps=["modal_denoiser"],
            code_version=recipe.code("jbm_diff"),
            kinds={"pytorch"},
            skippable=True,
        ),
    ],
    can_subset=True,
)
def joint_training(
    context: dg.AssetExecutionContext, pipeline: Pipeline
) -> Iterator[Materialization]:
    run_context = pipeline.run_context(context)
    results = _train(run_context, ["jbm_diff"], pipeline.training_seeds)
    if dg.AssetKey("modal_denoiser") in context.selected_asset_keys:
        yield materialized(
            run_context, "modal_denoiser", results, _denoiser_metadata(run_context, results[0])
        )
    if dg.AssetKey("jbm_diff") in context.selected_asset_keys:
        yield materialized(run_context, "jbm_diff", results, _run_metadata(run_context, results))


def _model_asset(model: str, description: str, *more_inputs: str) -> dg.AssetsDefinition:
    @dg.asset(
        name=model,
        description=f"{description}, trained and evaluated. A row is one place in a user's list.",
        deps=[*_INPUTS, *more_inputs],
        code_version=recipe.code(model),
        kinds={"pytorch"},
    )
    def asset(context: dg.AssetExecutionContext, pipeline: Pipeline) -> Materialization:
        run_context = pipeline.run_context(context)
        results = _train(run_context, [model], pipeline.training_seeds)
        return materialized(run_context, model, results, _run_metadata(run_context, results))

    return asset


winnow = _model_asset("winnow", "The default model")
preference_denoiser = _model_asset(
    "preference_denoiser", "DDM-AEDA's preference model and rating surrogate", "user_neighbours"
)


@dg.asset(
    deps=_INPUTS,
    code_version=recipe.code(*(name for name in registry.BUILT_IN if name not in OWN_ASSETS)),
    kinds={"pytorch"},
)
def baselines(context: dg.AssetExecutionContext, pipeline: Pipeline) -> Materialization:
    """Any other registered models, as the launchpad names them. A row is one place in a list."""
    run_context = pipeline.run_context(context)
    results = _train(run_context, pipeline.baselines, pipeline.training_seeds)
    return materialized(run_context, "baselines", results, _run_metadata(run_context, results))


def _train(run_context: RunContext, models: Iterable[str], seeds: Iterable[int]) -> list[Result]:
    return [trainings.trained(run_context, model, seed) for model in models for seed in seeds]


def _one_offs(run_context: RunContext, results: list[Result]) -> list[Result]:
    """Those that this run's settings have set apart from the dataset's own."""
    current = {
        entry.key for entry in Current(run_context.lake, run_context.name).entries().values()
    }
    return [
        result for result in results if run_context.overrides and result.artifact.key not in current
    ]


def _denoiser_metadata(run_context: RunContext, result: Result) -> dict[str, Any]:
    artifact = result.artifact
    metadata: dict[str, Any] = {"run_id": RunRecord.of(artifact).run_id, "folder": artifact.folder}
    if _one_offs(run_context, [result]):
        metadata[ONE_OFF_SETTINGS] = dict(run_context.overrides)
    if artifact.has_table("denoised_features"):
        counts = artifact.scan("denoised_features").group_by("modality").len("items")
        metadata["vectors"] = preview(counts.sort("modality"))
    return metadata


def _run_metadata(run_context: RunContext, results: list[Result]) -> dict[str, Any]:
    metadata: dict[str, Any] = {
        "run_ids": [RunRecord.of(result.artifact).run_id for result in results]
    }
    one_offs = _one_offs(run_context, results)
    if own := [RunRecord.of(result.artifact) for result in results if result not in one_offs]:
        metadata |= _described(own)
        # Single numbers are what the UI plots across materializations.
        for record in own:
            metadata |= {f"{_label(record)}: test {n}": v for n, v in record.headline().items()}
    if one_offs:
        described = _described([RunRecord.of(result.artifact) for result in one_offs])
        metadata[ONE_OFF_SETTINGS] = dict(run_context.overrides)
        metadata |= {f"one-off {name}": value for name, value in described.items()}
    return metadata


def _described(records: list[RunRecord]) -> dict[str, Any]:
    curves = {f"{_label(r)}: learning curve": _learning_curve(r) for r in records if r.epochs}
    return {"test_metrics": preview(summary_table(records).lazy(), len(records)), **curves}


def _label(record: RunRecord) -> str:
    return f"{record.model}, seed {record.seed}"


def _learning_curve(record: RunRecord) -> dg.MetadataValue[Any]:
    score = pl.col("valid_score")
    lowest = score.min().clip(upper_bound=0)  # minus RMSE is under 0
    length = (
        (_CURVE_BAR * (score - lowest) / (score.max() - lowest)).fill_nan(0).round().cast(pl.UInt32)
    )
    curve = pl.LazyFrame(record.epochs).with_columns(
        curve=pl.lit("█").repeat_by(length).list.join("")
    )
    return preview(curve, len(record.epochs))


ASSETS = [joint_training, winnow, preference_denoiser, baselines]
