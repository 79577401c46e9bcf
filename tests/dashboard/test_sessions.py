"""The sign-in and the static files, without a browser."""

import httpx
import pytest

from manyarms.auth.keyring import digest
from manyarms.auth.sessions import LIFETIME_SECONDS, Sessions
from manyarms.testing import Service
from tests.site import ok, refused


def sign_in(service, key=None):
    """The headers that the page then sends."""
    response = service.client(key).post("/session")
    cookie = response.headers["set-cookie"].partition(";")[0]
    return {"cookie": cookie, "x-manyarms-proof": ok(response)["proof"]}


def send(service, headers, method="GET", path="/session"):
    with httpx.Client(transport=service.transport) as client:
        return client.request(method, service.url + path, headers=headers)


def test_a_sign_in_has_the_role_of_its_key_and_ends_with_it(site):
    site.create()
    headers = sign_in(site.service, site.issue_key("read", "ann"))
    assert ok(send(site.service, headers)) == {"name": "ann", "role": "read", "experiments": None}
    refused(send(site.service, headers, "DELETE", "/experiments/ad"), 403, "forbidden")
    ok(site.http.delete("/keys/ann"), 204)
    site.issue_key("admin", "ann")
    refused(send(site.service, headers), 401, "unauthorized")


def test_a_sign_in_expires_and_cannot_renew_itself(site):
    headers = sign_in(site.service)
    site.service.advance(LIFETIME_SECONDS - 600)
    ok(send(site.service, headers))
    refused(send(site.service, headers, "POST"), 422, "invalid_request")
    site.service.advance(1200)
    refused(send(site.service, headers), 401, "unauthorized")


def test_neither_half_of_a_sign_in_works_alone(site):
    site.create()
    ours, other = sign_in(site.service), sign_in(site.service)
    for headers in (
        {"cookie": ours["cookie"]},
        {"x-manyarms-proof": ours["x-manyarms-proof"]},
        {**ours, "x-manyarms-proof": other["x-manyarms-proof"]},
        {**ours, "x-manyarms-proof": b"\xff"},
        {**ours, "cookie": ours["cookie"][:-8]},
        {**ours, "cookie": ours["cookie"].encode() + b"\xff"},
    ):
        refused(send(site.service, headers, "POST", "/experiments/ad/reset"), 401, "unauthorized")


def test_what_the_database_holds_is_not_enough_to_sign_in(site):
    stored = digest(site.issue_key("admin").encode())
    sessions = Sessions(site.service.app.engine.secret, site.service.now)
    cookie, proof = sessions.start(stored)
    headers = {"cookie": f"{sessions.cookie_name}={cookie}", "x-manyarms-proof": proof}
    refused(send(site.service, headers), 401, "unauthorized")


def test_a_sign_in_holds_on_a_replica_and_not_on_another_service(site, postgres_url):
    settings = {"database_url": postgres_url, "admin_key": site.service.admin_key}
    with Service(**settings) as first, Service(**settings) as second:
        headers = sign_in(first)
        ok(send(second, headers))
    refused(send(site.service, headers), 401, "unauthorized")


@pytest.mark.parametrize(("origin", "secure"), [("https://ab.example", True), ("http://ab", False)])
def test_the_cookie_is_guarded(site, origin, secure):
    cookie = site.http.post("/session", headers={"origin": origin}).headers["set-cookie"]
    attributes = set(cookie.split("; "))
    assert {"HttpOnly", "SameSite=strict"} <= attributes
    assert ("Secure" in attributes) == secure


def test_only_the_static_folder_is_served_and_under_a_strict_policy(site):
    policy = site.http.get("/").headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    tag = site.http.get("/dashboard/main.js").headers["etag"]
    assert site.http.get("/dashboard/main.js", headers={"if-none-match": tag}).status_code == 304
    for name in ("missing.js", "..%2Ffiles.py", "%00", "pages", "x" * 5000):
        refused(site.http.get(f"/dashboard/{name}"), 404, "not_found")
