"""What the two frameworks share."""

import re
from typing import Any

SHAPE = 3, 4
_STOCK = re.compile(r"ray\.rllib\.models\.\w+\.(fcnet|visionnet|complex_input_net)")
RESTORED = "a new model that has loaded its weights"


def is_stock(model: Any) -> bool:
    return any(_STOCK.match(cls.__module__) for cls in type(model).__mro__)
