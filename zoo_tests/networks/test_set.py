"""`zoo_set`."""

import pytest
import torch
from gymnasium.spaces import Dict, Discrete, MultiBinary, MultiDiscrete

import zoo
from zoo_tests.cases import floats
from zoo_tests.helpers import assert_close
from zoo_tests.structures import KINDS, batch_of, run, shaken, table


def test_reordering_the_rows_reorders_their_scores():
    module, seen, order = shaken(*KINDS["set"](7)), batch_of(table(7)), torch.randperm(7)
    module.forward_train({"obs": seen})  # The statistics, too, must be blind to the order.
    logits, values = run(module, seen)
    moved = seen | {key: seen[key][:, order] for key in ("flags", "jobs")}
    assert_close(run(module, moved), (logits[:, [*order, 7, 8]], values))


def test_absent_rows_count_for_as_much_as_no_rows():
    few, many, seen = shaken(*KINDS["set"](4)), shaken(*KINDS["set"](9)), batch_of(table(9))
    zoo.transfer(few, many)
    seen["flags"][:, 4:] = 0
    logits, values = run(many, seen)
    cut = seen | {key: seen[key][:, :4] for key in ("flags", "jobs")}
    assert_close(run(few, cut), (logits[:, [0, 1, 2, 3, 9, 10]], values))


def test_the_statistics_are_those_of_the_present_rows():
    module, seen = shaken(*KINDS["set"](7)), batch_of(table(7))
    module.forward_train({"obs": seen})
    rows = seen["jobs"][seen["flags"] == 1]
    assert_close(module.normalizer.jobs.running_mean, rows.mean(0, keepdim=True))


@pytest.mark.parametrize("values", [3, 100])
@pytest.mark.parametrize(
    ("name", "options"), [("zoo_set", {}), ("zoo_auto", {"encoders": {"jobs": "set"}})]
)
def test_a_table_of_several_columns(name, options, values):
    columns = Dict({"kind": MultiDiscrete([values] * 5, start=[2] * 5), "size": floats(5)})
    space, order = Dict({"jobs": columns}), torch.randperm(5)
    module, seen = shaken(name, space, Discrete(5), options, points_to="jobs"), batch_of(space)
    logits, _ = run(module, seen)
    moved = {"jobs": {key: column[:, order] for key, column in seen["jobs"].items()}}
    assert_close(run(module, moved)[0], logits[:, order])
    seen["jobs"]["kind"][:] = 2
    assert not torch.allclose(run(module, seen)[0], logits)


def test_a_column_outside_its_table_gets_a_warning(caplog):
    zoo.build("zoo_set", table(9), Discrete(9), points_to="jobs")
    assert "'flags' has a value for each of the 9 things in 'jobs'" in caplog.text


TWO = Dict({"flags": MultiBinary(4), "jobs": floats(4, 3), "machines": floats(4, 2)})
RAGGED = Dict({"jobs": Dict({"a": floats(4, 3), "b": floats(5)})})


@pytest.mark.parametrize(
    ("space", "options", "message"),
    [
        (table(4), {"present": "flag"}, "present names 'flag'.*Did you mean 'flags'"),
        (table(4), {"present": "room"}, "must have a flag for each row of one table"),
        (table(4), {"present": {"jobs": "room"}}, r"Declare it as MultiBinary\(4\)"),
        (TWO, {"present": "flags"}, r"fits \['jobs', 'machines'\].*Give a dict"),
        (RAGGED, {"points_to": "jobs"}, "'jobs' is no table.*'jobs/b'"),
        (table(4), {"heads": 3}, "multiple of heads=3"),
    ],
)
def test_mistakes(space, options, message):
    with pytest.raises(ValueError, match=message):
        zoo.build("zoo_set", space, Discrete(4), **options)


def test_flags_called_present_need_no_option():
    space = Dict(jobs=floats(3, 2), present=MultiBinary(3))
    agent = zoo.load(zoo.build("zoo_set", space, Discrete(3), points_to="jobs"))
    seen = {"jobs": [[0, 0]] * 3, "present": [0, 0, 1]}
    assert {agent.act(seen, explore=True) for _ in range(20)} == {2}
