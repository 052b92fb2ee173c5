"""A CUDA device that is not there. The CPU does its sums, under CUDA's rules.

A tensor is on it if its storage is marked, so views follow their base.
"""

import sys
from collections import Counter
from pathlib import Path

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

import zoo

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")

_PACKAGE = str(Path(zoo.__file__).parent)
_BOOKKEEPING = {"_parse_to", "__set__", "_has_compatible_shallow_copy_type", "backward", "copy_"}
_MAY_MIX = {"view_as", "expand_as", "_group_tensors_by_device_and_dtype"}
_READ_BY_THE_HOST = {"item", "tolist", "equal", "nonzero", "__bool__", "__float__", "__int__"}
_INDEXING = {"__getitem__", "__setitem__", "index_put"}
_CONSTRUCTORS = {"tensor", "as_tensor", "new_tensor"}


def is_on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "is_pretend", False)


def _tensors(values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def _place(result, on_gpu):
    for tensor in _tensors(result):
        tensor.untyped_storage().is_pretend = on_gpu
    return result


def _names_gpu(value):
    return isinstance(value, str | torch.device) and torch.device(value).type == "cuda"


def _refuse_backward(gradient):
    raise RuntimeError("cuDNN passes gradients through an RNN only in training mode.")


class PretendGPU(TorchFunctionMode):
    """`waits` and `uploads` count, by line, what the zoo's own code makes the host do."""

    def __init__(self):
        super().__init__()
        self.waits, self.uploads = Counter(), Counter()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), dict(kwargs or {})
        if name == "__get__":
            return self._attribute(function, args[0])
        if name in _BOOKKEEPING | {"untyped_storage", "device"}:
            return function(*args, **kwargs)
        if name in ("to", "cpu"):
            return self._move(function, args, kwargs)
        tensors = _tensors((args, kwargs))
        on_gpu = any(map(is_on_gpu, tensors))
        if (device := kwargs.get("device")) is not None or name == "new_tensor":
            wanted = on_gpu if device is None else _names_gpu(device)
            result = function(*args, **kwargs | {"device": CPU})
            if name in _CONSTRUCTORS and (wanted != on_gpu or name == "new_tensor"):
                self._count(self.uploads if wanted else Counter())
                result = result.clone()
            return _place(result, wanted)
        if not on_gpu:
            return function(*args, **kwargs)
        self._obey_cuda(name, tensors, kwargs)
        result = function(*args, **kwargs)
        if name in ("lstm", "gru") and not args[6] and result[0].requires_grad:
            result[0].register_hook(_refuse_backward)
        return result if name == "_group_tensors_by_device_and_dtype" else _place(result, True)

    def _attribute(self, getter, tensor):
        name, value = getter.__self__.__name__, getter(tensor)
        if not is_on_gpu(tensor):
            return value
        return {"device": GPU, "is_cuda": True, "is_cpu": False}.get(name, _place(value, True))

    def _move(self, function, args, kwargs):
        was_on_gpu = is_on_gpu(args[0])
        wanted = was_on_gpu and function.__name__ == "to"
        for target in (*args[1:], kwargs.get("device")):
            if isinstance(target, torch.Tensor | str | torch.device):
                wanted = is_on_gpu(target) if torch.is_tensor(target) else _names_gpu(target)
        result = function(
            *(CPU if _names_gpu(value) else value for value in args),
            **{key: CPU if _names_gpu(value) else value for key, value in kwargs.items()},
        )
        if wanted != was_on_gpu:
            self._count(self.uploads if wanted else self.waits)
            result = result.clone()
        return _place(result, wanted)

    def _obey_cuda(self, name, tensors, kwargs):
        if name in ("numpy", "__array__") and not kwargs.get("force"):
            raise TypeError("A CUDA tensor has to be copied to the host before NumPy can read it.")
        strays = [tensor for tensor in tensors if tensor.dim() and not is_on_gpu(tensor)]
        if name in _INDEXING and is_on_gpu(tensors[0]):  # Indices may come from the host.
            strays = [tensor for tensor in strays if tensor.is_floating_point()]
        if strays and name not in _MAY_MIX:
            raise RuntimeError(f"{name} got tensors on two devices.")
        by_booleans = name in _INDEXING and any(x.dtype == torch.bool for x in tensors[1:])
        if by_booleans or name in _READ_BY_THE_HOST | {"numpy"}:
            self._count(self.waits)

    def _count(self, counter):
        frame = sys._getframe()
        while frame.f_code.co_filename == __file__:
            frame = frame.f_back
        if frame.f_code.co_filename.startswith(_PACKAGE + "/"):
            counter[f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"] += 1
