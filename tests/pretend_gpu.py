"""CPU tensors that say they are on a GPU, and refuse to mix with others as a GPU's would.

This finds a tensor that is left on the wrong device. It runs no CUDA kernel, and it does not
look into a backward pass.
"""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CPU, CUDA = torch.device("cpu"), torch.device("cuda")
MAY_MIX = {"copy_", "to", "__set__", "backward", "_has_compatible_shallow_copy_type"}
TAKES_CPU_INDICES = {"__getitem__", "__setitem__", "index_put", "index_put_"}


def on_gpu(tensor):
    return vars(tensor).get("on_gpu", False)


def names(kind, value):
    return isinstance(value, torch.device | str) and str(value).startswith(kind)


class PretendGpu(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, kwargs or {}
        if name in ("device", "_parse_to"):
            return function(*args, **kwargs)
        if function == Tensor.device.__get__:
            return CUDA if on_gpu(args[0]) else CPU
        given = tree_leaves((args, kwargs))
        tensors = [each for each in given if isinstance(each, Tensor)]
        leaves = name == "cpu" or any(names("cpu", each) for each in given)
        is_gpu = any(names("cuda", each) for each in given) or any(map(on_gpu, tensors))
        if is_gpu and not leaves:
            refuse_mixing(name, args, kwargs, tensors)
        args = [CPU if names("cuda", each) else each for each in args]
        result = function(*args, **{k: CPU if names("cuda", v) else v for k, v in kwargs.items()})
        if (
            name in ("to", "cpu")
            and result is args[0]
            and on_gpu(result) != (is_gpu and not leaves)
        ):
            result = result.clone()
        if name == "__set__":
            args[0].on_gpu = is_gpu
        elif name != "copy_":
            for each in result if isinstance(result, tuple | list) else [result]:
                if isinstance(each, Tensor):
                    each.on_gpu = is_gpu and not leaves
        return result


def refuse_mixing(name, args, kwargs, tensors):
    if name in TAKES_CPU_INDICES:
        tensors = [args[0], *(each for each in args[2:3] if isinstance(each, Tensor))]
    if name not in MAY_MIX and any(each.dim() and not on_gpu(each) for each in tensors):
        raise RuntimeError(f"{name} mixes the CPU's tensors with the GPU's")
    if kwargs.get("generator") or (name in ("numpy", "__array__") and not kwargs.get("force")):
        raise RuntimeError(f"{name} works on the CPU alone")
