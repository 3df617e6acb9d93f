"""Experiments run in this process, without Dagster."""

import uuid

from winnowrec.assets.cache.context import RunContext
from winnowrec.assets.cache.experiment_settings import EXPERIMENT_SETTINGS
from winnowrec.assets.experiments.sweep import EXPERIMENTS, Sweep
from winnowrec.data_lake.storage.store import Lake


def new_sweep(folder, name, log=lambda message: None, overrides=None, **settings):
    def experiment(dataset):
        context = RunContext(folder, dataset, overrides or {})
        return EXPERIMENTS[name](context, EXPERIMENT_SETTINGS[name](**settings))

    return Sweep(Lake.of(folder), uuid.uuid4().hex, ["shop"], experiment, log)


def swept(folder, name, **options):
    sweep = new_sweep(folder, name, **options)
    for number in range(sweep.plan()):
        sweep.run_step(number)
    return sweep.finish()
