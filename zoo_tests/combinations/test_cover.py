"""The cells hold every pair that is allowed, and what is left out as refused really is."""

from itertools import combinations, product

import pytest

import zoo
from zoo.rllib.common.algorithms import refusal_of

from .cells import CELLS, FACTORS, IMPOSSIBLE, REFUSED, REQUIRED, Cell
from .configs import WITH_EXTRA_LOSS, config_for
from .pairwise import Design
from .workshop import action_parts

# No rule names these, but each follows from two: previous steps need a memory, which SAC refuses.
IMPLIED = [{"algorithm": "SAC", "previous_steps": True}]
# The cells' names for the features in the zoo's table.
IN_THE_TABLE = {name: name for name in ("memory", "gate", "critic_keys", "extra_losses")} | {
    "normalizer": "normalize_observations",
    "pointers": "points_to",
    "dependent_parts": "depends_on",
    "beta": "action_distribution",
    "two_agents": "multi_agent",
}


def holds(settings, part):
    return part.items() <= settings.items()


def is_covered(part):
    return any(holds(cell._asdict(), part) for cell in CELLS)


def test_a_pair_is_in_some_cell_unless_a_rule_forbids_it():
    for two in combinations(FACTORS, 2):
        for values in product(*(FACTORS[factor] for factor in two)):
            pair = dict(zip(two, values, strict=True))
            assert is_covered(pair) != (pair in [*REFUSED, *IMPOSSIBLE, *IMPLIED]), pair


def test_the_cells_hold_all_that_is_required_and_nothing_forbidden():
    assert all(map(is_covered, REQUIRED))
    assert not any(map(is_covered, REFUSED + IMPOSSIBLE))


def test_the_rules_are_those_of_the_zoos_table():
    factors = ["algorithm", "stack", *IN_THE_TABLE]
    for values in product(*(FACTORS[factor] for factor in factors)):
        settings = dict(zip(factors, values, strict=True))
        features = [feature for name, feature in IN_THE_TABLE.items() if settings[name]]
        if not any(holds(settings, part) for part in IMPOSSIBLE):
            is_refused = any(holds(settings, part) for part in REFUSED)
            refusal = refusal_of(settings["algorithm"], settings["stack"], features)
            assert is_refused == bool(refusal), settings


def test_the_same_design_gives_the_same_cells():
    design = Design({factor: [0, 1, 2] for factor in "abcd"}, [{"a": 0, "b": 0}])
    assert design.cover({}) == design.cover({})
    assert len(design.cover({})) < 15  # All allowed combinations are 72.


@pytest.mark.parametrize("settings", REFUSED, ids=lambda settings: str(Cell(**settings)))
def test_the_zoo_refuses_what_the_cells_leave_out(build_algo, own_registry, settings):
    """Once it works, its rule has to go, and the cells then cover it."""
    cell = Cell(**settings)
    for name, network in WITH_EXTRA_LOSS.items():
        zoo.register(name, network)
    with pytest.raises(ValueError, match=r"PPO|torch|TensorFlow|tanh"):
        build_algo(config_for(cell, action_parts(cell)))
