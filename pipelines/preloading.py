"""Imported once before workers fork, which saves each step several seconds."""

from importlib import import_module

from .start_up import collect_garbage_less

collect_garbage_less()
for module in (
    "winnowrec.pipelines.assembly",
    "winnowrec.assets.stages.fitting",
    "torch._dynamo",  # every optimizer imports it
):
    import_module(module)
