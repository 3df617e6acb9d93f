"""Imported once before workers fork, which saves each step several seconds."""

from importlib import import_module

from winnowrec.pipelines.start_up import tune_process

tune_process()
for module in (
    "winnowrec.pipelines.orchestration.assembly",
    "winnowrec.assets.training.fitting",
    "torch._dynamo",  # every optimizer imports it
):
    import_module(module)
