import json
from dataclasses import asdict

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from manyarms.stats import Contest


def three(elements):
    return st.lists(elements, min_size=3, max_size=3)


totals = st.floats(-1e12, 1e12) | st.sampled_from([0.0, 1.0, 1e-300, 1e-90, 1e12])
decisions = st.tuples(
    st.integers(0, 2),
    three(st.floats(0, 1, width=32) | st.just(np.nan)),
    st.lists(totals, min_size=1, max_size=3),
    st.sampled_from([1, 200]),
)


@settings(max_examples=150)
@given(st.lists(decisions, max_size=5), three(st.booleans()), three(st.floats(1e-9, 1e9)))
def test_every_answer_is_finite(history, contending, values):
    contest = Contest(3, binary=False)
    for arm, chances, revisions, copies in history:
        vector = np.array(chances)
        vector[arm] = np.fmax(vector[arm], 1e-50)
        vectors = np.tile(vector / np.nansum(vector), (copies, 1)).astype(np.float32)
        contest.expect([arm] * copies, vectors)
        for old, new in zip([0.0, *revisions], revisions, strict=False):
            contest.credit([arm] * copies, vectors, [old] * copies, [new] * copies)
            contest.judge(contending, values)

    verdict = contest.verdict(contending, values)
    answers = [verdict, contest.earnings(values), *contest.lifts(contending, values)]
    json.dumps([*map(asdict, answers), contest.skewed(), contest.overturned()], allow_nan=False)
    assert verdict.arm is None or contending[verdict.arm]
    assert (contending & ~contest.beaten(contending)).any() == any(contending)
