"""Generates few cells that hold, between them, every allowed pair of two factors' values.

A setting is a factor with one of its values. Pairs, cells and forbidden combinations are all
frozensets of settings.
"""

import random
from collections import defaultdict
from functools import partial
from itertools import combinations, product

_CANDIDATES = 30


class Design:
    """`factors` lists each factor's values. No cell may hold all of a dict in `forbidden`."""

    def __init__(self, factors, forbidden):
        self.factors = factors
        self.forbidden = [frozenset(settings.items()) for settings in forbidden]

    def allows(self, settings):
        """Whether some whole cell holds these settings. Two rules may together forbid a pair."""
        if any(map(settings.issuperset, self.forbidden)):
            return False
        given = dict(settings)
        for factor, values in self.factors.items():
            if factor not in given:
                return any(self.allows(settings | {(factor, value)}) for value in values)
        return True

    def cover(self, costs, required=()):
        """Cells, as dicts, that hold every allowed pair and every allowed dict in `required`.

        This is a greedy set cover. Each next cell is the one of some random candidates that holds
        the most of what is missing, for its cost. `costs` says what a setting adds to a cost of 1.
        """
        by_factor = [[(key, value) for value in values] for key, values in self.factors.items()]
        pairs = [pair for two in combinations(by_factor, 2) for pair in product(*two)]
        goals = map(frozenset, [*pairs, *(settings.items() for settings in required)])
        # A goal is worth its own cost, so that one dear cell takes all the goals that need it.
        missing = {goal: _cost(goal, costs) for goal in goals if self.allows(goal)}

        def worth_for_cost(cell):
            return sum(worth for goal, worth in missing.items() if goal <= cell) / _cost(
                cell, costs
            )

        generator, cells = random.Random(0), []
        while missing:
            starts = generator.choices(list(missing), k=_CANDIDATES)
            best = max(self._grown(starts, missing, costs, generator), key=worth_for_cost)
            missing = {goal: worth for goal, worth in missing.items() if not goal <= best}
            cells.append(dict(best))
        return cells

    def _grown(self, starts, missing, costs, generator):
        """A whole cell for each start. Factor by factor, it takes the value that gains most."""
        goals_with = defaultdict(list)
        for goal in missing:
            for setting in goal:
                goals_with[setting].append(goal)

        def gain(cell, setting):
            reached = filter((cell | {setting}).issuperset, goals_with[setting])
            return sum(missing[goal] for goal in reached), -costs.get(setting, 0)

        for cell in starts:
            open_factors = [factor for factor in self.factors if factor not in dict(cell)]
            for factor in generator.sample(open_factors, len(open_factors)):
                settings = [(factor, value) for value in self.factors[factor]]
                generator.shuffle(settings)
                settings.sort(key=partial(gain, cell), reverse=True)
                cell |= {next(new for new in settings if self.allows(cell | {new}))}
            yield cell


def _cost(settings, costs):
    return 1 + sum(costs.get(setting, 0) for setting in settings)
