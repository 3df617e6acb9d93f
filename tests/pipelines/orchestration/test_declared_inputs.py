"""The graph that Dagster shows is the one that the stages follow."""

import sys
from collections import defaultdict

import dagster as dg
import pytest

from tests.shops import QUICK, set_own_settings
from winnowrec.assets.cache.context import RunContext
from winnowrec.assets.cache.experiment_settings import EXPERIMENT_SETTINGS
from winnowrec.assets.cache.resource import OWN_ASSETS, Pipeline
from winnowrec.assets.experiments.sweep import EXPERIMENTS
from winnowrec.assets.training.trainings import Training
from winnowrec.data_lake.storage.store import Lake
from winnowrec.pipelines.orchestration.assembly import build_assets

OTHER_NAMES = {"_item_graph": "item_graphs", "joint_training": "jbm_diff"}
WIDEST = ["winnow", "jbm_diff", "preference_denoiser", "blend", "lightgcn"]


class Tracer(dict):
    """In place of a context's memory of its stages: it notes which asset's code asks for which."""

    def __init__(self, assets):
        self.assets, self.step, self.reads = assets, None, defaultdict(set)

    def __contains__(self, call):
        if (name := self.name_of(call[0])) not in self.assets:
            return False  # a helper, whose reads are those of each asset that calls it
        self.note(name, sys._getframe(2))
        return super().__contains__(call)

    def note(self, read, frame):
        while frame and self.asset_in(frame) not in self.assets:
            frame = frame.f_back
        reader = self.asset_in(frame) if frame else self.step
        self.reads[reader] |= {read} - {reader}

    def asset_in(self, frame):
        return frame.f_code.co_name == "once" and self.name_of(frame.f_locals["function"])

    @staticmethod
    def name_of(function):
        return OTHER_NAMES.get(function.__name__, function.__name__)


@pytest.fixture
def traced(shop, monkeypatch):
    """Every asset is run with the settings under which it reads the most."""
    # blend reads winnow only when it has to be trained.
    set_own_settings(shop, QUICK | {"candidates": ["preference_denoiser"], "trees": 3})
    assets = [asset for asset in build_assets(shop) if asset.is_executable]
    tracer = Tracer({key.path[0] for asset in assets for key in asset.keys})
    stored, find = Training._stored, Lake.find

    def run_context(pipeline, context):
        tracer.step = OTHER_NAMES.get(context.op_def.name, context.op_def.name)
        return RunContext(shop, "shop", results=tracer)

    def trained(training, *arguments):
        model = training.model
        tracer.note(model if model in OWN_ASSETS else "baselines", sys._getframe())
        return stored(training, *arguments)

    def found(lake, stage, key):
        if stage == "champion":
            tracer.note(stage, sys._getframe())
        return find(lake, stage, key)

    monkeypatch.setattr(Pipeline, "run_context", run_context)
    monkeypatch.setattr(Pipeline, "tidy_afterwards", lambda pipeline: None)
    monkeypatch.setattr(Training, "_stored", trained)
    monkeypatch.setattr(Lake, "find", found)
    monkeypatch.setattr("winnowrec.data_lake.sql.catalog.publish", lambda lake: None)
    pipeline = Pipeline(folder=str(shop), baselines=["mlp_preference"])
    dg.materialize(
        assets,
        selection=dg.AssetSelection.assets("recommendations", "baselines", *OWN_ASSETS).upstream(),
        resources={"pipeline": pipeline},
        partition_key="shop",
    )
    for name, kind in EXPERIMENTS.items():
        tracer.step, context = name, RunContext(shop, "shop", results=tracer)
        settings = EXPERIMENT_SETTINGS[name](models=WIDEST, seeds=[0])
        experiment = kind(context, settings)
        list(experiment.stored(experiment.trials()))
    return assets, tracer.reads


def test_declared_inputs_are_those_that_are_read(traced):
    assets, reads = traced
    declared = {
        key.path[0]: {parent.path[0] for parent in asset.asset_deps[key] - asset.keys}
        for asset in assets
        for key in asset.keys
    }
    assert declared.pop("modal_denoiser") == declared["jbm_diff"]  # one step makes both
    assert declared.pop("report") == {"catalog"}  # it has no context, and so only SQL
    assert declared == {name: reads[name] for name in declared}
