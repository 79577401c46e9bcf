"""Every kind of request in a random order, against a model of what each decision has earned."""

import random
from collections import Counter
from dataclasses import dataclass

import pytest

from benchmarks.rig.proxies import PgBouncer
from manyarms.durations import DAY, HOUR
from tests.operations.tools import assert_verified, needs, tidy
from tests.site import ok

CAP = 12
ARMS = ["a", "b", "c", {"key": "paid", "max_decisions": CAP}]
EXPERIMENTS = {
    "sticky": {"strategy": "split", "reward": {"type": "real"}},
    "audiences": {
        "strategy": {"type": "thompson", "half_life_seconds": DAY},
        "context": ["country"],
        "reward": {"type": "real"},
    },
    "binary": {"strategy": "ucb1", "reward": {"missing": "ignore"}},
    "auto": {"strategy": "auto", "context": ["country"], "reward": {"type": "real"}},
}


@dataclass
class Decision:
    key: str
    arm: str
    user: str | None
    seen: bool
    total: float | None = None
    excluded_as: str | None = None


class Visitors:
    def __init__(self, sites, seed):
        self.sites, self.random = sites, random.Random(seed)
        self.decisions, self.orders, self.observed = {}, [], Counter()
        self.exclusions = {key: {} for key in EXPERIMENTS}
        self.steps = 0

    def step(self):
        self.steps += 1
        actions = {self.choose: 10, self.rank: 3, self.see: 2, self.reward: 12, self.refund: 3}
        actions |= {self.observe: 1, self.edit: 2, self.exclude: 1, self.erase: 1}
        actions |= {self.wait: 1, self.restart: 0.4}
        [action] = self.random.choices(list(actions), list(actions.values()))
        self.site, self.key = self.pick(self.sites), self.pick(EXPERIMENTS)
        action()

    def pick(self, options):
        return self.random.choice(list(options))

    def user(self):
        return f"u{self.random.randrange(15)}"

    def request(self):
        return {
            "experiment": self.key,
            "user_id": self.pick([None, self.user(), self.user()]),
            "context": {"country": self.pick(["DE", "FR"])},
            "defer": self.random.random() < 0.3,
            "exclude": self.pick([[], [], ["b"]]),
        }

    def note(self, request, answer):
        if answer["counted"]:
            new = Decision(self.key, answer["arm"], request["user_id"], seen=False)
            known = self.decisions.setdefault(answer["decision_id"], new)
            assert (known is new) == (answer["reason"] == "strategy")
            known.seen |= not request["defer"]

    def choose(self):
        requests = [self.request() for _ in range(self.pick([1, 6]))]
        for request, answer in zip(requests, self.site.batch("/choose", requests), strict=True):
            self.note(request, answer)

    def rank(self):
        request = self.request()
        for answer in ok(self.site.post("/rank", count=2, **request))["decisions"]:
            self.note(request, answer)

    def see(self):
        if self.decisions:
            id_, user = self.pick(self.decisions), f"late{self.steps}"
            if ok(self.site.post("/seen", decision_id=id_, user_id=user))["status"] != "ignored":
                self.decisions[id_].seen = True
                self.decisions[id_].user = self.decisions[id_].user or user

    def reward(self):
        names = [{"user_id": self.user()}, {"arm": "a"}, {"user_id": self.user(), "arm": "c"}]
        name = {"experiment": self.key, **self.pick(names)}
        if self.decisions and self.random.random() < 0.5:
            name = {"decision_id": self.pick(self.decisions)}
            self.key = self.decisions[name["decision_id"]].key
        amount = self.pick([0, 1] if self.key == "binary" else [0, 0.1, 19.9, 1e10])
        if (id_ := self.send(**name, reward=amount)) and self.key != "binary" and amount:
            self.orders.append((id_, amount))

    def refund(self):
        if self.orders:
            id_, amount = self.orders.pop(self.random.randrange(len(self.orders)))
            self.send(decision_id=id_, reward=-amount)

    def send(self, **event):
        """It is sent again, to any replica. Returns the decision that it was applied to."""
        event["event_id"] = f"event{self.steps}"
        first = self.site.post("/reward", **event)
        if first.json().get("code") == "no_open_decision" or ok(first)["status"] == "ignored":
            return None
        again = ok(self.pick(self.sites).post("/reward", **event))
        assert (first.json()["status"], again["status"]) == ("applied", "duplicate")
        decision = self.decisions[again["decision_id"]]
        total = (decision.total or 0) + event["reward"]
        decision.seen, decision.total = True, min(total, 1) if decision.key == "binary" else total
        return again["decision_id"]

    def observe(self):
        rows = [{"arm": "b", "reward": 1, "count": 2}]
        ok(self.site.post(f"/experiments/{self.key}/observations", observations=rows))
        self.observed[self.key] += 2

    def edit(self):
        path, http = f"/experiments/{self.key}", self.site.http
        match self.random.randrange(3):
            case 0:
                ok(self.site.post(f"{path}/arms", key=f"new{self.steps}"), 201)
            case 1:
                ok(http.patch(f"{path}/arms/c", json={"status": self.pick(["paused", "active"])}))
            case 2:
                ok(http.patch(path, json={"verdict": {"wait_seconds": self.pick([0, HOUR])}}))

    def exclude(self):
        path, known = f"/experiments/{self.key}/exclusions", self.exclusions[self.key]
        if (user := self.user()) in known or (len(known) > 1 and (user := self.pick(known))):
            ok(self.site.http.delete(f"{path}/{known.pop(user)}"), 204)
        else:
            known[user] = ok(self.site.post(path, user_ids=[user]), 201)["id"]

    def erase(self):
        ok(self.site.http.delete(f"/users/{(user := self.user())}"), 204)
        # What was excluded as theirs stays so, under a name that nobody has.
        alias = f"erased{self.steps}"
        for known in self.exclusions.values():
            if user in known:
                known[alias] = known.pop(user)
        for decision in self.decisions.values():
            if decision.user == user:
                decision.user = None
                if alias in self.exclusions[decision.key]:
                    decision.excluded_as = alias

    def wait(self):
        seconds = self.pick([1, HOUR, DAY])
        for site in self.sites:
            site.service._advanced += seconds
        tidy(self.site)

    def restart(self):
        self.site.restart()

    def expected(self, key):
        """For each arm, its plays and their total."""
        sums = Counter({("b", "n"): self.observed[key], ("b", "total"): self.observed[key]})
        for each in self.decisions.values():
            is_play = each.total is not None if key == "binary" else each.seen
            excluded = {each.user, each.excluded_as} & self.exclusions[key].keys()
            if each.key == key and is_play and not excluded:
                sums[each.arm, "n"] += 1
                sums[each.arm, "total"] += each.total or 0
        return sums


@pytest.mark.parametrize(
    ("database_url", "shape", "seed"),
    [
        ("sqlite", "alone", 0),
        ("postgres", "replicas", 1),
        pytest.param("postgres", "pooled", 2, marks=needs("pgbouncer")),
    ],
    indirect=["database_url"],
)
def test_mixed_traffic_adds_up(database_url, tmp_path, started, serve, shape, seed):
    url = database_url
    if shape == "pooled":
        url = started(PgBouncer(tmp_path, url)).database_url
    sites = [serve(url, seed=seed + each) for each in range(1 if shape == "alone" else 2)]
    for key, settings in EXPERIMENTS.items():
        sites[0].create(ARMS, key=key, **settings)
    visitors = Visitors(sites, seed)
    for _ in range(84 * len(EXPERIMENTS)):
        visitors.step()
    tidy(sites[0])

    assert_verified(url)
    for key in EXPERIMENTS:
        exported, expected = Counter(), visitors.expected(key)
        for row in sites[0].export(key):
            exported[row["arm"], "n"] += row["plays"]
            exported[row["arm"], "total"] += row["plays"] * (row["reward"] or 0)
        assert sum(d.key == key and d.arm == "paid" for d in visitors.decisions.values()) <= CAP
        for arm in (arm for site in sites for arm in site.read(key)["arms"]):
            name = arm["key"]
            assert arm["n"] == exported[name, "n"] == expected[name, "n"], (key, name)
            for total in (arm["n"] * arm["q"], exported[name, "total"]):
                assert total == pytest.approx(expected[name, "total"], rel=1e-12, abs=1e-4)
