from benchmarks.rig import faults
from benchmarks.rig.ledger import Traffic
from benchmarks.rig.processes import Manyarms
from tests.operations.tools import PATIENT, assert_exact


def test_kill_9_loses_nothing_acknowledged_and_retries_count_once(database_url, tmp_path):
    with Manyarms(tmp_path, database_url=database_url, **PATIENT) as server:
        with Traffic([server.url], visitors=16) as traffic:
            faults.kill(traffic, server)
        assert any(outcome.endswith("no answer") for outcome in traffic.outcomes)
        assert_exact(traffic)
