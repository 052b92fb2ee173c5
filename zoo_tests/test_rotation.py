from collections import Counter

import pytest

from zoo_tests.rotation import chosen


def test_a_seed_always_chooses_the_same_share():
    cases = list(range(12))
    assert chosen(cases, 3, "a commit") == chosen(cases, 3, "a commit")
    assert {len(chosen(cases, 3, f"commit {number}")) for number in range(20)} == {4}


@pytest.mark.parametrize("count", [1, 2, 7])
def test_over_many_commits_each_case_has_its_share(count):
    cases = list(range(count))
    runs = Counter(case for number in range(1000) for case in chosen(cases, 4, f"commit {number}"))
    assert [runs[case] for case in cases] == pytest.approx([250] * count, abs=50)
