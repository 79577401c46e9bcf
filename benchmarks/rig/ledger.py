"""Visitors who write down all that the service acknowledged, to hold it to that afterwards."""

import http.client
import itertools
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import closing
from typing import Any, NamedTuple, Self

import httpx
import orjson

from benchmarks.rig.processes import ADMIN_KEY, wait_until

EXPERIMENT = "ledger"
NO_ANSWER = "no answer"
_HEADERS = {"authorization": f"Bearer {ADMIN_KEY}"}
_PAUSE_AFTER_FAILURE = 0.02

Json = dict[str, Any]


class Audit(NamedTuple):
    decisions: int
    rewards: int
    retried: int
    """Rewards that got no answer, or a 5xx, and were sent again."""
    already_in: int
    """Of those, the ones that had been committed after all."""
    lost: int
    counted_twice: int
    degraded_yet_counted: int


class Traffic:
    """Inside `with`, each visitor asks for a choice and rewards it with 1, again and again."""

    def __init__(self, urls: Sequence[str], visitors: int = 8) -> None:
        self.seconds: defaultdict[str, list[float]] = defaultdict(list)
        """How long each request took, by outcome: `/choose degraded`, `/reward 503` and so on."""
        self._urls = urls
        self._decisions: dict[str, str] = {}
        self._rewarded: set[str] = set()
        self._degraded: set[str] = set()
        self._unanswered: list[Json] = []
        self._users = itertools.count()
        self._done = threading.Event()
        self._visitors = [
            threading.Thread(target=self._visit, args=[url], daemon=True)
            for url in itertools.islice(itertools.cycle(urls), visitors)
        ]

    def __enter__(self) -> Self:
        # Real rewards, since a binary total stops at 1 and would hide a double count.
        settings = {"key": EXPERIMENT, "arms": list("abcde"), "reward": {"type": "real"}}
        for url in self._urls:
            with _admin(url) as admin:
                admin.post("/experiments", json=settings).raise_for_status()
        for visitor in self._visitors:
            visitor.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        for visitor in self._visitors:
            visitor.join()

    @property
    def outcomes(self) -> set[str]:
        return {outcome for outcome, seconds in self.seconds.items() if seconds}

    def wait_for(self, outcome: str = "/reward applied", count: int = 50) -> None:
        """Until `count` more requests have ended that way."""
        seen = self.seconds[outcome]
        goal = len(seen) + count
        wait_until(lambda: len(seen) >= goal, f"{count} of {outcome}")

    def audit(self) -> Audit:
        """Retries the unanswered rewards, and compares the ledger with the log and the counters."""
        with _admin(self._urls[0]) as admin:
            retries = Counter(
                admin.post("/reward", json=reward).raise_for_status().json()["status"]
                for reward in self._unanswered
            )
            export = admin.get(f"/experiments/{EXPERIMENT}/export?format=ndjson")
            arms = admin.get(f"/experiments/{EXPERIMENT}").json()["arms"]
        rows = list(map(orjson.loads, export.raise_for_status().content.splitlines()))
        logged = {row["decision_id"]: row["arm"] for row in rows}
        paid = {row["decision_id"] for row in rows if row["reward"]}
        rewarded = self._rewarded | {reward["decision_id"] for reward in self._unanswered}
        surpluses = [
            sum(arm["n"] for arm in arms) - len({row["user_id"] for row in rows}),
            round(sum(arm["n"] * arm["q"] for arm in arms)) - len(rewarded),
            round(sum(row["reward"] for row in rows)) - len(rewarded),
        ]
        missing = len(self._decisions.items() - logged.items()) + len(rewarded - paid)
        return Audit(
            decisions=len(self._decisions),
            rewards=len(rewarded),
            retried=retries.total(),
            already_in=retries["duplicate"],
            lost=max(missing, -min(surpluses)),
            counted_twice=max(0, *surpluses),
            degraded_yet_counted=len(self._degraded & {row["user_id"] for row in rows}),
        )

    def _visit(self, url: str) -> None:
        # httpx would take more of the processor than the service does.
        with closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=60)) as line:
            while not self._done.is_set():
                user = next(self._users)
                choice = {"experiment": EXPERIMENT, "user_id": user}
                if decision := self._post(line, "/choose", choice, "reason"):
                    if not decision["counted"]:
                        self._degraded.add(str(user))
                    self._reward(line, decision, event_id=user if user % 2 else None)

    def _reward(
        self, line: http.client.HTTPConnection, decision: Json, event_id: int | None
    ) -> None:
        id_ = decision["decision_id"]
        reward = {"decision_id": id_, "reward": 1, "event_id": event_id}
        receipt = self._post(line, "/reward", reward, "status")
        if decision["counted"]:
            self._decisions[id_] = decision["arm"]
            if receipt:
                self._rewarded.add(id_)
            else:
                self._unanswered.append(reward)

    def _post(
        self, line: http.client.HTTPConnection, path: str, body: Json, outcome_field: str
    ) -> Json | None:
        started, answer = time.monotonic(), None
        try:
            line.request("POST", path, orjson.dumps(body), _HEADERS)
            response = line.getresponse()
            content = response.read()
        except (OSError, http.client.HTTPException):
            line.close()
            outcome = NO_ANSWER
        else:
            answer = orjson.loads(content) if response.status == http.client.OK else None
            outcome = answer[outcome_field] if answer else str(response.status)
        self.seconds[f"{path} {outcome}"].append(time.monotonic() - started)
        if answer is None:
            time.sleep(_PAUSE_AFTER_FAILURE)
        return answer


def _admin(url: str) -> httpx.Client:
    return httpx.Client(base_url=url, headers=_HEADERS, timeout=60, verify=False)
