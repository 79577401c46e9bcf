"""Tells crawlers from people, by the crawler-user-agents list."""

import re
from functools import cache, lru_cache

from crawleruseragents import CRAWLER_USER_AGENTS_DATA


@cache
def _patterns() -> list[re.Pattern[str]]:
    """Leaves out general HTTP libraries: a backend, an app or a test may well be using one."""
    return [
        re.compile(entry["pattern"])
        for entry in CRAWLER_USER_AGENTS_DATA
        if entry.get("tags") != ["http-library"]
        or re.search("(?i)crawl|scrap|bot", entry["pattern"])
    ]


@lru_cache(maxsize=4096)
def is_crawler(user_agent: str) -> bool:
    return any(pattern.search(user_agent) for pattern in _patterns())
