import re

import pytest
from crawleruseragents import CRAWLER_USER_AGENTS_DATA

from manyarms.crawlers import is_browser, is_crawler, patterns

WEBKIT = "AppleWebKit/537.36 (KHTML, like Gecko)"
CHROME = f"Mozilla/5.0 (Windows NT 10.0; Win64; x64) {WEBKIT} Chrome/142.0.0.0 Safari/537.36"
IPHONE = (
    "Mozilla/5.0 (iPhone; CPU iPhone OS 18_5 like Mac OS X) "
    "AppleWebKit/605.1.15 (KHTML, like Gecko) Mobile/15E148"
)


def android(device="Pixel 9"):
    return f"Mozilla/5.0 (Linux; Android 15; {device}) {WEBKIT} Chrome/142.0.0.0 Mobile"


BROWSERS = [
    CHROME,
    f"{IPHONE} Version/18.5 Safari/604.1",
    "Mozilla/5.0 (X11; Linux x86_64; rv:144.0) Gecko/20100101 Firefox/144.0",
    *(f"{CHROME} {name}/122.0" for name in ("Edg", "OPR", "YaBrowser", "Vivaldi", "Whale")),
    *(f"{android()} {name}/28.0" for name in ("SamsungBrowser", "SogouMobileBrowser", "Silk")),
    *map(android, ("CUBOT X30", "CPH2557 Build/AP3A.240617.008", "ViewSonic IFP7550")),
]
IN_APP = [
    f"{base} {app}"
    for base in (IPHONE, android())
    for app in (
        *("[FB_IAB/FB4A;FBAV/480.0;]", "MetaIAB Facebook", "Instagram 406.0", "[LinkedInApp]/9.3"),
        *("musical_ly_39.1 BytedanceWebview", "Snapchat/13.2", "[Pinterest/iOS]", "GSA/380.0"),
        *("MicroMessenger/8.0", "Line/15.1", "Viber/25.1", "WhatsApp/2.25", "DuckDuckGo/7"),
        *("Twitter for iPhone/10.6", "Telegram-Android/11.7", "KAKAOTALK 25.1", "baiduboxapp/15"),
    )
]
LIBRARIES = [
    *("python-httpx/0.28", "python-requests/2.32", "Python/3.12 aiohttp/3.11", "curl/8.5.0"),
    *("Python-urllib/3.11", "Go-http-client/2.0", "okhttp/4.12", "axios/1.7", "node", "undici"),
    *("Java-http-client/21", "Apache-HttpClient/5.3", "GuzzleHttp/7", "Faraday v2.9", "Ruby"),
    *("Dart/3.5 (dart:io)", "Shop/1 CFNetwork/1568 Darwin/24", "Wget/1.21", "Amazon CloudFront"),
]


def test_people_and_http_libraries_are_not_crawlers():
    assert list(filter(is_crawler, [*BROWSERS, *IN_APP, *LIBRARIES, "", "浏览器 😀"])) == []


@pytest.mark.parametrize(
    "user_agent",
    [
        "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)",
        CHROME.replace("Chrome", "HeadlessChrome"),
        "Mozilla/5.0 (compatible; AhrefsBot/7.0)",
        "facebookexternalhit/1.1",
        "Sogou web spider/4.0",
        "WhatsApp/2.25 A",
        "Scrapy/2.11",
    ],
)
def test_crawlers_are(user_agent):
    assert is_crawler(user_agent)


def test_only_browsers_are_browsers():
    people = [*BROWSERS, *IN_APP]
    others = [
        *("", "Mozilla/5.0", "Microsoft Office Existence Discovery", "Microsoft Office Word 2014"),
        "Mozilla/4.0 (compatible; ms-office; MSOffice 16)",
        "Mozilla/5.0 (Windows NT 10.0; Trident/7.0; Microsoft Outlook 16.0; ms-office) like Gecko",
        "Mozilla/5.0 (Windows NT; Windows NT 10.0; en-US) WindowsPowerShell/5.1",
        CHROME.replace("Chrome", "HeadlessChrome"),
    ]
    assert list(filter(is_browser, [*people, *LIBRARIES, *others])) == people


def test_the_automaton_finds_what_the_regular_expressions_would():
    plainly = list(map(re.compile, patterns()))
    samples = [entry["instances"][0] for entry in CRAWLER_USER_AGENTS_DATA if entry["instances"]]
    for sample in samples:
        assert is_crawler(sample) == any(each.search(sample) for each in plainly), sample
