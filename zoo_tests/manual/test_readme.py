"""Each line in the README's table of problems builds the model that stands beside it."""

import re

import pytest
from gymnasium.spaces import Box, Dict, Discrete

import zoo
from zoo.registry import lookup, torch_models
from zoo_tests.cases import floats, pixels
from zoo_tests.helpers import FIRST_MODELS, module_of
from zoo_tests.runs import MASKED, VECTOR, config_for
from zoo_tests.structures import board, edge_list

from .test_pages import ROOT

README = (ROOT / "README.md").read_text()
ROWS = re.findall(r"\[`(zoo_\w+)`\]\S+ \| `(zoo\.configure\(.*\))` \|", README)
IMAGES = pixels(20, 30, 3), Discrete(5)
SPACES = {
    "zoo_impala": IMAGES,
    "zoo_cnn": IMAGES,
    "zoo_masked": MASKED,
    "zoo_gated": (Dict(load=floats(4)), Discrete(5)),
    "zoo_set": (Dict(jobs=floats(5, 3)), Discrete(5)),
    "zoo_graph": (edge_list(5, 9), Discrete(5)),
    "zoo_board": (board(3, 3), Discrete(9)),
    "zoo_auto": (Dict(camera=IMAGES[0], readings=Box(0, 1e7, (3,))), Discrete(5)),
}
PAIRS = Dict(jobs=floats(5, 3), machines=floats(2, 3)), Dict(job=Discrete(5), machine=Discrete(2))


def test_every_model_has_a_row_and_the_first_five_lead():
    names = [name for name, _ in ROWS]
    assert names[:5] == FIRST_MODELS
    assert set(names) == set(torch_models())


@pytest.mark.parametrize(("name", "line"), ROWS)
def test_a_line(name, line):
    spaces = PAIRS if "depends_on" in line else SPACES.get(name, VECTOR)
    spaces = (Dict(units=floats(5, 3)), floats(5)) if "action_per" in line else spaces
    given = {"config": config_for("new", spaces), "checkpoint": zoo.build("zoo_fc", *VECTOR)}
    assert module_of(eval(line, {"zoo": zoo, **given}), spaces).network_class is lookup(name)
