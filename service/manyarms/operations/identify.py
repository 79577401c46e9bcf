"""Links a device to the account that it has signed in to."""

from collections import defaultdict, deque
from collections.abc import Collection, Sequence
from functools import partial
from itertools import islice, takewhile
from typing import NamedTuple

import orjson

from manyarms.domain.experiment import read_settings
from manyarms.domain.people import Person
from manyarms.durations import DAY
from manyarms.operations import early_events, excluding
from manyarms.operations.reward import apply_all
from manyarms.schemas.fields import MAX_BATCH, names_user
from manyarms.schemas.people import MAX_DEVICES, Identified, IdentifyRequest, WhyIgnored
from manyarms.store import links, log
from manyarms.writer.dispatcher import Dispatcher
from manyarms.writer.transaction import Transaction

_RACE_SECONDS = 5.0
"""A judgement: far longer than another replica takes from reading a link to its commit."""


class _Due(NamedTuple):
    excluding_runs: set[int]
    """Those with an exclusion that lists some of the person's ids, but not all."""
    newly_linked: Person | None


class Linker:
    """Exclusions and events follow a link in commits of their own, which a retry completes."""

    def __init__(self, dispatcher: Dispatcher, timeout: float) -> None:
        self._dispatcher, self._timeout = dispatcher, timeout
        self._to_repeat: deque[tuple[float, str]] = deque()

    async def link(self, requests: Sequence[IdentifyRequest]) -> Sequence[Identified]:
        dispatcher = self._dispatcher
        answers = await dispatcher.serve(_link_all, requests, self._timeout)
        accounts = set()
        for request, answer in zip(requests, answers, strict=True):
            if answer["status"] != "ignored":
                accounts.add(request["user_id"])
            if answer["status"] == "linked" and dispatcher.database.shared:
                self._to_repeat.append((dispatcher.clock(), request["user_id"]))
        await self._follow(accounts)
        return answers

    async def repeat(self, now: float) -> bool:
        """Follows links again, for what another replica was committing meanwhile."""
        old = takewhile(lambda link: abs(now - link[0]) > _RACE_SECONDS, self._to_repeat)
        if due := [account for _, account in islice(old, MAX_BATCH)]:
            await self._follow(set(due))
        for _ in due:
            self._to_repeat.popleft()
        return bool(due)

    async def _follow(self, accounts: Collection[str]) -> None:
        dispatcher, by_run = self._dispatcher, defaultdict(set)
        found: Sequence[_Due] = await dispatcher.serve(_find_due, list(accounts), self._timeout)
        for account, due in zip(accounts, found, strict=True):
            for run in due.excluding_runs:
                by_run[run].add(account)
        for run, users in by_run.items():
            await dispatcher.run(partial(excluding.follow_links, run_id=run, users=users))
        if people := [due.newly_linked for due in found if due.newly_linked]:
            settling = partial(early_events.settling, people=people, secret=dispatcher.secret)
            if rewards := await dispatcher.read(settling, fresh=False):
                await dispatcher.serve(apply_all, rewards, self._timeout)


def _link_all(transaction: Transaction, requests: Sequence[IdentifyRequest]) -> list[Identified]:
    """As if they had come one by one."""
    session, people = transaction.session, transaction.people
    people.look_up(request[name] for request in requests for name in ("anonymous_id", "user_id"))
    # A copy, since the commit's choices and rewards must go on seeing what is stored.
    linked = dict(people.linked)
    new_accounts = {request["user_id"] for request in requests}.difference(linked)
    placed = {user for user, *_ in log.experiments_of_users(session, new_accounts)}
    answers: list[Identified] = []
    for request in requests:
        device, account = request["anonymous_id"], request["user_id"]
        if reason := _why_ignored(linked, device, account):
            answers.append({"status": "ignored", "reason": reason})
        elif device in linked:
            answers.append({"status": "duplicate"})
        else:
            old = linked.get(account) or Person([account], account if account in placed else device)
            ids = [*old.ids, device]
            person = Person(ids, old.place, orjson.dumps(ids).decode(), transaction.now)
            linked.update(dict.fromkeys(ids, person))
            answers.append({"status": "linked"})
    # In one order everywhere, so that replicas seldom deadlock.
    for user, person in sorted(linked.items()):
        row = user, person.stored, person.place, person.linked_at
        if (read := people.linked.get(user)) is None:
            transaction.writes.add_rows(links.ADD, [row])
        elif read is not person:
            transaction.writes.add_rows(links.EXTEND, [(*row, read.stored)])
    return answers


def _why_ignored(linked: dict[str, Person], device: str, account: str) -> WhyIgnored | None:
    """Two accounts never merge, or one shared computer could join a whole household."""
    if not (names_user(device) and names_user(account)):
        return "placeholder"
    if device == account:
        return "same_id"
    owner, person = linked.get(device), linked.get(account)
    if (owner and owner.ids[0] == device) or (person and person.ids[0] != account):
        return "chain"
    if owner:
        return None if owner is person else "other_account"
    return "too_many_devices" if person and len(person.ids) > MAX_DEVICES else None


def _find_due(transaction: Transaction, accounts: Sequence[str]) -> list[_Due]:
    session, people = transaction.session, transaction.people
    found = log.experiments_of_users(session, people.all_ids(accounts))
    running = ((user, run, text) for user, _, text, status, run in found if status == "running")
    # This puts the person's arms in memory, in case an outage begins right after the link.
    people.assignments({(user, run) for user, run, text in running if read_settings(text).sticky})
    linked = {people.linked[user] for user, *_ in found if user in people.linked}
    new = {person.ids[0]: person for person in linked if person.linked_at > transaction.now - DAY}
    rules = transaction.exclusions.of_users(session)
    return [
        _Due(
            {rule.record.run for rule in rules if rule.splits(people.ids_of(account))},
            new.get(account),
        )
        for account in accounts
    ]
