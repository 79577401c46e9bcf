"""The simulator's figures are true of the service."""

import numpy as np
import pytest

from benchmarks.regret.served import served_regret, simulated_regret

pytestmark = pytest.mark.usefixtures("still_clock")

RATES = np.array([0.1, 0.2, 0.2, 0.2, 0.2, 0.4])
VISITORS, RUNS = 500, 20


@pytest.mark.parametrize("strategy", ["auto", "thompson"])
def test_traffic_through_the_service_loses_what_the_simulator_says(sqlite_site, strategy):
    served = served_regret(sqlite_site.http, strategy, RATES, VISITORS, RUNS, seed=0)
    simulated = simulated_regret(strategy, RATES, VISITORS, seed=0)
    error = simulated.std() / np.sqrt(RUNS)
    assert served.mean() == pytest.approx(simulated.mean(), abs=3 * error)
