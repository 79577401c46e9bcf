import struct

import numpy as np
import pytest

from manyarms.stats import Contest
from tests.stats.contests import THREE, book


def test_a_restored_contest_carries_on_like_the_original():
    original = book(Contest(3, binary=False), [100, 300, 90], vector=[0.3, 0.4, 0.3], new=7.5)
    original.expect(np.zeros(100, int), np.full((100, 3), 1 / 3))
    restored = Contest.from_bytes(original.to_bytes())
    for contest in (original, restored):
        book(contest, [200, 10, 200], new=3.0)
    assert restored.skewed()
    assert restored.verdict(THREE) == original.verdict(THREE)
    assert restored.lifts(THREE) == original.lifts(THREE)
    assert restored.earnings() == original.earnings()


def test_the_bytes_of_format_1_stay_as_they_are():
    contest = Contest(2, binary=False)
    contest.credit([1], [[0.25, 0.75]], [0.0], [12.0])
    contest.expect([1], [[0.25, 0.75]])
    contest.time([1], [[0.25, 0.75]], [16.0], [100.0])
    moments = [12, 0, 144, 0]
    earned, squares, pooled, surplus = [0, 0, 3, 6], [0, 0, 9, 36], [0, 0, 27, 36], [0, 0, 4, 0]
    against_control, plays = [0, 12, 0, 0], [-0.25, 0.25, 0.1875, 0.1875]
    timing, timed_until = [0, 0, 0.25, 0.5, 0, 0, 1, 2, 0, 0, 4, 8, 0, 0, 25, 50], [100]
    numbers = moments + earned + squares + pooled + surplus + against_control + plays
    numbers += timing + timed_until
    stored = struct.unpack("<B?xxI45d4?", contest.to_bytes())
    assert stored == pytest.approx((1, False, 2, *numbers, *[False] * 4))


def test_rewards_leave_the_same_sums_one_by_one_as_together():
    random = np.random.default_rng(0)
    arms = random.integers(4, size=300)
    vectors = random.choice([np.nan, 0, 0.1, 0.25, 0.5], (300, 4))
    vectors[range(300), arms] = random.choice([0.1, 0.25, 0.5], 300)
    changes = arms, vectors, *random.choice([0, 1, 7.5, -2], (2, 300))
    singly, together = Contest(4, binary=False), Contest(4, binary=False)
    together.credit(*changes)
    for change in zip(*changes, strict=True):
        singly.credit(*([part] for part in change))
    one, other = (struct.unpack("<8x149d16x", each.to_bytes()) for each in (singly, together))
    assert one == pytest.approx(other)


def test_a_newer_format_is_refused():
    with pytest.raises(ValueError, match="format 3"):
        Contest.from_bytes(b"\x03" + Contest(2, binary=True).to_bytes()[1:])
