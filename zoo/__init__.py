"""Ready-made networks for Ray RLlib.

Importing this registers their names. Nothing slow is imported until it is used: `__init__.pyi`
lists the public names, and where each comes from.
"""

import lazy_loader
import wrapt

from . import moved

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
moved.redirect_old_paths()
wrapt.register_post_import_hook(lambda _: __getattr__("register_models")(), "ray")
