import json
import re
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from benchmarks.rig.processes import ADMIN_KEY, Manyarms, wait_until
from tests.site import at_once, ok


def scrape(http):
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(http.get("/metrics").text)
        for sample in family.samples
    }


def test_the_metrics_follow_the_traffic(site):
    site.create(['say "hi"'], reward={"type": "real"})
    first, *_ = site.choose_many(3)
    site.choose()
    site.reward_many([first, first, site.choose(force='say "hi"'), {"decision_id": "x"}], 2.5)
    site.post("/choose", experiment="nope")
    metrics = scrape(site.http)
    assert metrics["manyarms_request_seconds_count", "/choose"] == 3
    assert metrics["manyarms_request_seconds_count", "/experiments"] == 1
    assert metrics["manyarms_errors_total", "unknown_experiment"] == 1
    # What names no experiment that exists gets into no commit.
    assert metrics[("manyarms_batch_size_sum",)] == 5 + 3
    for outcome in ("applied", "duplicate", "uncounted", "unknown_decision"):
        assert metrics["manyarms_rewards_total", outcome] == 1
    assert metrics["manyarms_arm_plays_total", 'say "hi"', "ad"] == 4
    assert metrics["manyarms_arm_reward_sum", 'say "hi"', "ad"] == 2.5
    assert metrics[("manyarms_database_up",)] == 1

    rules = (Path(__file__).parents[2] / "deploy" / "alerts.yml").read_text()
    exposed = {name for name, *_ in metrics}
    assert set(re.findall(r"manyarms_\w+(?=[\[{ ])", rules)) <= exposed


def test_only_the_busiest_arms_get_a_series(sqlite_site):
    sqlite_site.create(range(1005))
    sqlite_site.play(1004, 1)
    sqlite_site.service.advance(0)
    metrics = scrape(sqlite_site.http)
    assert sum(name == "manyarms_arm_plays_total" for name, *_ in metrics) == 1000
    assert metrics["manyarms_arm_plays_total", "1004", "ad"] == 1
    assert metrics[("manyarms_arms_omitted",)] == 5


def test_workers_add_their_metrics_up_and_log_no_secrets(postgres_url, tmp_path):
    def choose(_):
        # A new connection may reach either worker.
        body = {"experiment": "ad", "user_id": "secret-user"}
        return ok(http.post("/choose", json=body, headers={"connection": "close"}))

    server = Manyarms(tmp_path, "--workers", "2", database_url=postgres_url, patience_seconds=60)
    with server, server.client() as http:
        ok(http.post("/experiments", json={"key": "ad", "arms": ["a"]}), 201)
        wait_until(lambda: server.log.read_text().count("Serving") == 2, "workers")
        decision, *_ = at_once(choose, 60)
        http.get(f"/click/{decision['decision_id']}?key={ADMIN_KEY}")
        ok(http.post("/experiments/ad/reset"))
        assert scrape(http)["manyarms_request_seconds_count", "/choose"] == 60
    log = server.log.read_text()
    events = [json.loads(line) for line in log.splitlines()]
    assert {"POST /experiments/{key}/reset": "root"}.items() <= {
        event["message"]: event.get("by") for event in events
    }.items()
    for secret in (ADMIN_KEY, "secret-user", decision["decision_id"]):
        assert secret not in log
