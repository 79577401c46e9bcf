"""Tells a report's rows of totals from its arms. Their labels differ by platform and language."""

import re
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from manyarms.strategies.arrays import Floats

Label = tuple[str, str]
"""A row's test and arm."""

_NO_NAME = re.compile(r"[-\u2013\u2014]*|(grand |sub)?totals?", re.IGNORECASE)


def is_named(label: Label) -> bool:
    return not any(map(_NO_NAME.fullmatch, label))


def find_totals(counts: Mapping[Label, Floats]) -> set[Label]:
    """`counts` holds each label's impressions and clicks, in the order of the file."""
    tests: defaultdict[str, dict[Label, Floats]] = defaultdict(dict)
    for label in filter(is_named, counts):
        tests[label[0]][label] = counts[label]
    totals = {label for rows in tests.values() for label in _among_arms(rows)}
    sums = {
        test: np.sum([rows[label] for label in rows if label not in totals], axis=0)
        for test, rows in tests.items()
        if len(rows) > 1
    }
    if not sums:
        return totals
    whole = np.sum(list(sums.values()), axis=0)
    exact = {tuple(each) for each in (*sums.values(), whole)}
    for label, row in counts.items():
        test, _ = label
        # A total may also count arms that the report leaves out.
        covers = not is_named(label) and row[0] >= sums.get(test, whole)[0]
        if covers or (test not in sums and tuple(row) in exact):
            totals.add(label)
    return totals


def _among_arms(rows: Mapping[Label, Floats]) -> list[Label]:
    """A row that is the exact sum of all smaller ones, and any wider totals, as of the account.

    Totals stand above or below the arms, never between them.
    """
    places = {label: place for place, label in enumerate(rows)}
    by_size = sorted(rows, key=lambda label: rows[label][0])
    sizes = np.array([rows[label] for label in by_size])
    sums = sizes.cumsum(axis=0)
    for count in range(2, len(rows)):
        if (sizes[count] == sums[count - 1]).all() and (sizes[count:] >= sizes[count]).all():
            arms = [places[label] for label in by_size[:count]]
            if max(arms) - min(arms) == count - 1:
                return by_size[count:]
    return []
