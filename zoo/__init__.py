"""Ready-made networks for Ray RLlib.

Importing this registers their names. Nothing slow is imported until it is used: `__init__.pyi`
lists the public names, and each line of `networks.MODELS` adds a model's three classes.
"""

from importlib import import_module
from typing import Any

import lazy_loader
import wrapt

from . import moved
from .networks import MODELS as _MODELS

_from_stub, _, _in_stub = lazy_loader.attach_stub(__name__, __file__)
_MODULE_OF_CLASS = {
    name + suffix: module
    for file, name in (path.split(".") for path in _MODELS.values())
    for suffix, module in [
        ("", f"networks.{file}"),
        ("Module", "rllib.classes"),
        ("Model", "rllib.old_stack.classes"),
    ]
}
__all__ = sorted({*_in_stub, *_MODULE_OF_CLASS})


def __getattr__(name: str) -> Any:
    if name in _MODULE_OF_CLASS:
        return getattr(import_module(f"{__name__}.{_MODULE_OF_CLASS[name]}"), name)
    return _from_stub(name)


def __dir__() -> list[str]:
    return [*__all__]


moved.redirect_old_paths()
wrapt.register_post_import_hook(lambda _: _from_stub("register_models")(), "ray")
