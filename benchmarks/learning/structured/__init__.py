"""Tasks whose observations are tables, graphs and boards, or are shared among agents."""

from . import connect_four, highway, job_shop, next_hop, spread, tours

_MODULES = (tours, job_shop, next_hop, highway, spread, connect_four)
TASKS = {module.TASK.name: module.TASK for module in _MODULES}
