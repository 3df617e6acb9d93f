"""Experiments run in this process, without Dagster."""

import uuid

from winnowrec.assets.stages.chain import Chain
from winnowrec.assets.sweeps.settings import EXPERIMENT_SETTINGS
from winnowrec.assets.sweeps.sweep import EXPERIMENTS, Sweep
from winnowrec.data_lake.store import Lake


def new_sweep(folder, name, log=lambda message: None, overrides=None, **settings):
    def experiment(dataset):
        chain = Chain(folder, dataset, overrides or {})
        return EXPERIMENTS[name](chain, EXPERIMENT_SETTINGS[name](**settings))

    return Sweep(Lake.of(folder), uuid.uuid4().hex, ["shop"], experiment, log)


def swept(folder, name, **options):
    sweep = new_sweep(folder, name, **options)
    for number in range(sweep.plan()):
        sweep.run_step(number)
    return sweep.finish()
