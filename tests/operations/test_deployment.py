"""The shape that Compose runs: two replicas behind nginx."""

from benchmarks.rig import faults
from benchmarks.rig.ledger import Traffic
from benchmarks.rig.processes import Manyarms
from benchmarks.rig.proxies import Nginx
from tests.operations.tools import assert_exact, needs


@needs("nginx")
def test_a_rolling_restart_behind_nginx_fails_no_request(postgres_url, tmp_path, started):
    # A busy test machine must not pass for a hung database.
    settings = {"database_url": postgres_url, "drain_seconds": 1, "patience_seconds": 60}
    replicas = [Manyarms(tmp_path, **settings) for _ in range(2)]
    for replica in replicas:
        started(replica)
    with Traffic([started(Nginx(tmp_path, replicas)).url]) as traffic:
        faults.restart_in_turn(traffic, replicas)
    assert traffic.outcomes == {"/choose strategy", "/reward applied"}
    assert_exact(traffic)
