"""The resource as Dagster launches it: checked before a run exists, and summed up at its end."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dagster as dg

from winnowrec.assets.cache.resource import Pipeline
from winnowrec.data_lake.errors import InputError
from winnowrec.models.errors import ModelError


def pipeline_resource(folder: Path) -> dg.ResourceDefinition:
    schema = Pipeline.to_fields_dict()
    schema["folder"] = dg.Field(str, str(folder), description=schema["folder"].description)

    @dg.resource(config_schema=schema, description=Pipeline.__doc__)
    def pipeline(context: dg.InitResourceContext) -> Iterator[Pipeline]:
        with Pipeline(**context.resource_config).yield_for_execution(context) as made:
            yield made
        _sum_up(context)

    def checked(config: dict[str, Any]) -> dict[str, Any]:
        """Dagster maps config as it plans, so a mistake starts no run and fails no asset."""
        try:
            Pipeline(**config).check()
        except (InputError, ModelError) as error:
            raise dg.DagsterInvalidInvocationError(str(error)) from None
        return config

    return pipeline.configured(checked, schema)


def _sum_up(context: dg.InitResourceContext) -> None:
    """In the run's log and its tags."""
    if not context.instance or not context.run or not context.log:
        return
    run_id, assets = context.run.run_id, dict[str, list[str]](computed=[], cached=[])
    kind = dg.DagsterEventType.ASSET_MATERIALIZATION
    for record in context.instance.get_records_for_run(run_id, of_type=kind).records:
        if made := record.asset_materialization:
            outcome = "computed" if made.metadata["computed"].value else "cached"
            assets[outcome].append(made.asset_key.to_user_string())
    if any(assets.values()):
        summary = {outcome: ", ".join(names) or "nothing" for outcome, names in assets.items()}
        context.instance.add_run_tags(run_id, summary)
        context.log.info(" ".join(f"{k.title()}: {names}." for k, names in summary.items()))
