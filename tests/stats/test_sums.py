"""The form that every aggregate has."""

import numpy as np
import pytest

from manyarms.sums import Sums


def sparse(count, periods):
    random = np.random.default_rng(count)
    terms = random.normal(size=(count, 4)) * (random.random((count, 4)) < [1, 0.1, 0.1, 0.1])
    terms[:1] = 1e30
    return Sums.of(random.choice(periods, count), random.permutation(1024)[:count], terms)


@pytest.mark.parametrize("periods", [[0], [2**32 - 60], [0, 60]])
@pytest.mark.parametrize("count", [0, 1, 65, 1024])
@pytest.mark.parametrize("encode", [Sums.to_bytes, Sums.compressed])
def test_stored_sums_come_back_exactly(count, periods, encode):
    sums = sparse(count, periods)
    read = Sums.from_bytes(encode(sums))
    assert (read.keys.tolist(), read.values.tolist()) == (sums.keys.tolist(), sums.values.tolist())


def test_a_block_of_plays_that_mostly_earn_nothing_is_stored_in_less_than_half_the_room():
    sums = sparse(1024, [60])
    assert len(sums.to_bytes()) < (sums.keys.nbytes + sums.values.nbytes) / 2


def test_blocks_that_are_added_up_together_stay_apart():
    few, many, late = sparse(3, [60]), sparse(65, [60]), sparse(9, [2**32 - 60])
    groups = [[late], [few, many], [many, -many], [few, few], [late, late]]
    for found, group in zip(Sums.block_totals(groups), groups, strict=True):
        assert found.to_bytes() == Sums.total(group).to_bytes()


@pytest.mark.parametrize("periods", [[3_660], [3_660, 3_720, 7_260]])
def test_coarsened_sums_are_those_of_the_longer_periods(periods):
    sums = sparse(100, periods)
    times, indices, values = sums.rows()
    expected = Sums.of(times // 3_600 * 3_600, indices, values).rows()
    for found, right in zip(sums.coarsened(3_600).rows(), expected, strict=True):
        assert found == pytest.approx(right)
