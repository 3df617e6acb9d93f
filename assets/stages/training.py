"""One model, trained with one seed and evaluated. The work itself, with torch, is in `trial`."""

from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

from winnowrec.data_lake import runs
from winnowrec.data_lake.files import digest
from winnowrec.data_lake.store import Facts
from winnowrec.models.recommenders import registry

from . import ingest
from .chain import Chain, Result, Scopes, stage
from .code import code_digest
from .features import MODALITIES
from .graphs import item_graphs
from .settings import STAGE_SETTINGS, EvaluationSettings, names_read

_RUN_ID_LENGTH = 16


def code(*models: str) -> str:
    modules = (registry.registered()[model].module for model in models)
    return code_digest(__name__, f"{__package__}.trial", *modules)


@stage
def trained(chain: Chain, model: str, seed: int) -> Result:
    model_type = registry.model_type(model)
    config = chain.settings(model, model_type.config_type)
    evaluation = chain.settings("evaluation", EvaluationSettings)
    rows, items = ingest.interactions(chain), ingest.items(chain)
    inputs = [rows.only("interactions"), items.only("ids")]
    version = digest(
        [[part.artifact.digest for part in inputs], rows.artifact.facts["split_method"]]
    )
    if model_type.reads_content:
        # Absent modalities too: a run is out of date when one appears.
        inputs += [
            *(extract(chain) for extract in MODALITIES.values()),
            *item_graphs(chain).values(),
        ]
    contents = {part.name: part.artifact.digest for part in inputs}
    key = [
        chain.name,
        version,
        contents,
        code(model),
        config.model_dump(mode="json"),
        evaluation.cutoffs,
    ]
    run_id = digest([model, seed, key])[:_RUN_ID_LENGTH]

    def build(folder: Path) -> Facts:
        from .trial import Trial

        def log(message: str) -> None:
            chain.log(f"{model}, seed {seed}: {message}")

        artifacts = {part.name: part.artifact for part in inputs}
        trial = Trial(run_id, model_type, config, seed, artifacts)
        base = model_type.trains_as
        if base and chain.settings(base, model_type.config_type) == config:
            trial.continue_from(trained(chain, base, seed).artifact)
        else:
            trial.train(chain.lake.folder("checkpoints") / f"{run_id}.safetensors", log)
        readers = (STAGE_SETTINGS | {model: model_type.config_type}).items()
        read = {name for scope, kind in readers for name in names_read(scope, kind)}
        record = runs.RunRecord(
            run_id=run_id,
            dataset=chain.name,
            dataset_version=version,
            model=model,
            seed=seed,
            config=config.model_dump(mode="json"),
            overrides={name: value for name, value in chain.overrides.items() if name in read},
            inputs={name: (artifact.stage, artifact.key) for name, artifact in artifacts.items()},
            **trial.finish(folder, evaluation.cutoffs),
            finished_at=datetime.now(UTC).isoformat(timespec="microseconds"),
        )
        return asdict(record)

    result = chain.cached(f"{runs.STAGE}/{model}/{seed}", key, build)
    (chain.lake.root / "checkpoints" / f"{run_id}.safetensors").unlink(missing_ok=True)
    scopes: Scopes = {"evaluation": EvaluationSettings, model: model_type.config_type}
    return chain.offer(result, inputs, scopes, code(model))
