"""Signing in through a provider, by a browser's requests and with its access tokens. Each test has its own people."""

import base64
import json
import threading
import time
from contextlib import asynccontextmanager
from urllib.parse import parse_qs, urlsplit

import httpx
import httpx2
import pytest
from fastapi.testclient import TestClient
from joserfc import jwt
from joserfc.jwk import OctKey, RSAKey
from mcp import Client
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client

from rag_ingest_dagster.domain.clock import HOUR, now
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.settings import load_settings
from rag_ingest_dagster.web.app import create_app
from tests.support.events import TEAM, channel, message, user
from tests.support.home import Home, StrictServices
from tests.support.serving import served
from tests.web.client import Api, found, search
from tests.web.test_mcp import connected

URL = "https://rag.orchard.test"
OPEN, WITH_BOARD = {"open"}, {"open", "board"}


@pytest.fixture(scope="module")
def api(tmp_path_factory, milvus_uri, provider):
    settings = provider.settings(public_url=URL, oidc_admins="Root@orchard.test")
    home = Home(tmp_path_factory.mktemp("home"), milvus_uri, **settings)
    home.ingest(
        channel("created", "c1"),
        channel("created", "c9", private=True),
        message("open", "the gate is open", channel_id="c1"),
        message("board", "the gate is sold", channel_id="c9"),
        message("internal", "the gate is old", channel_id="c1", visibility="internal"),
        message("theirs", "the gate of the meadow", team="meadow"),
    )
    yield Api(home)
    home.close()


@pytest.fixture
def people(api, provider):
    return People(api, provider)


class People:
    def __init__(self, api, provider):
        self.api, self.provider, self.capture = api, provider, api.home.capture

    def add(self, name, *, member=False, **facts):
        self.capture(user(name, email=f"{name}@orchard.test", **facts))
        if member:
            self.capture(channel("member.added", "c9", user_id=name))
        return self.provider.account(name)

    def browser(self, app=None):
        return TestClient(app or self.api.app, base_url=URL, follow_redirects=False)

    def other_process(self, **changes):
        home = self.api.home
        settings = load_settings(_env_file=None, **home.options | changes)
        return create_app(StrictServices(settings, home.services.parts))

    def way_back(self, browser, name):
        return self.provider.approve(browser.get("/auth/sign-in").headers["location"], name)

    def signed_in(self, name, outcome="signed-in=yes"):
        browser = self.browser()
        assert browser.get(self.way_back(browser, name)).headers["location"] == f"{URL}/#{outcome}"
        return browser

    def holding(self, name, app=None, **claims):
        claims = {"aud": URL, "email": f"{name}@orchard.test", "email_verified": True} | claims
        return TestClient(app or self.api.app, headers={"Authorization": f"Bearer {self.provider.signed(**claims)}"})


def call(client, tool, **arguments):
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
    return client.post("/mcp", json=body, headers={"Accept": "application/json, text/event-stream"})


def test_a_person_reads_as_their_user_and_changes_nothing(people):
    ada, bo = people.signed_in(people.add("ada", member=True)), people.signed_in(people.add("bo"))
    assert (found(ada, "gate"), found(bo, "gate")) == (WITH_BOARD, OPEN)
    me = ada.get("/me")
    assert me.json().items() >= {"admin": False, "teams": [TEAM], "name": "Ada", "signed_in": True}.items()
    assert "@" not in me.text
    refused = [
        search(bo, "gate", as_user="ada"),
        search(bo, "gate", team_id="meadow"),
        search(bo, "gate", filters={"visibility": ["internal"]}),
        bo.post("/ingest/one", json=channel("member.added", "c9", user_id="bo")),
        bo.get("/tokens"),
    ]
    assert [each.status_code for each in refused] == [403] * 5
    assert found(bo, "gate", filters={"visibility": ["public", "channel-members"]}) == OPEN


def test_each_step_may_reach_another_process_and_signing_out_holds_in_all(people):
    first, second = people.browser(), people.browser(people.other_process())
    back = people.way_back(first, people.add("cy"))
    second.cookies = first.cookies
    cookie = next(each for each in second.get(back).headers.get_list("set-cookie") if "rag_session" in each)
    assert cookie.startswith("__Host-") and {"HttpOnly", "Secure", "SameSite=lax"} <= set(cookie.split("; "))
    first.cookies = second.cookies
    assert found(first, "gate") == OPEN and first.get("/auth/session").json() == {"provider": True, "signed_in": True}
    assert second.post("/auth/sign-out").status_code == 204
    assert first.cookies and first.get("/me").status_code == 401


def test_a_session_ends_with_its_time_or_its_provider(people, monkeypatch):
    browser, elsewhere = people.signed_in(people.add("di")), people.browser(people.other_process(oidc_client_id="new"))
    elsewhere.cookies = browser.cookies
    assert (browser.get("/me").status_code, elsewhere.get("/me").status_code) == (200, 401)
    monkeypatch.setattr("rag_ingest_dagster.stores.ledger.sessions.now", lambda: now() + 12 * HOUR)
    assert browser.get("/me").status_code == 401


def test_an_inactive_user_is_signed_out_for_good(people):
    browser, agent = people.signed_in(people.add("eli", member=True)), people.holding("eli")
    unused = people.signed_in("eli")
    people.capture(user("eli", active=False, at=1))
    assert (search(browser, "gate").status_code, search(agent, "gate").status_code) == (401, 403)
    people.signed_in("eli", "not-signed-in=inactive")
    people.capture(user("eli", active=True, at=2))
    assert unused.get("/me").status_code == 401
    assert found(people.signed_in("eli"), "gate") == WITH_BOARD


def test_somebody_whom_no_team_knows_reads_nothing_and_is_told_so(people, api):
    browser = people.signed_in(people.provider.account("stranger"))
    me = browser.get("/me").json()
    assert me["teams"] == [] and "No team knows" in me["notice"]
    for method, path in set(api.operations()) - {("GET", "/me"), ("GET", "/health")}:
        answer = browser.request(method, path, params={"team_id": TEAM})
        assert (answer.status_code, answer.json()["detail"]) == (403, me["notice"]), path
    people.add("stranger")
    assert found(browser, "gate") == OPEN


@pytest.mark.parametrize(
    "claims",
    [
        {"email_verified": False},
        {"email_verified": "false"},
        {"email_verified": None},
        {"email_verified": False, "xms_edov": True},
        {"email": None},
        {"email": "\N{KELVIN SIGN}it@orchard.test"},
    ],
)
def test_only_a_verified_address_counts(people, claims):
    people.provider.account(people.add("kit"), **claims)
    assert people.signed_in("kit", "not-signed-in=unverified").get("/me").status_code == 401
    assert people.holding("kit", **claims).get("/me").status_code == 403


def test_an_address_is_found_in_any_letter_case(people):
    people.capture(user("u1", email="Fay@Orchard.test"))
    people.provider.account("fay", email="FAY@orchard.TEST")
    assert people.signed_in("fay").get("/me").json()["users"] == {TEAM: "u1"}


def test_a_team_that_claims_an_address_gains_nothing_and_takes_nothing(people):
    gil, root = people.signed_in(people.add("gil", member=True)), people.signed_in(people.provider.account("root"))
    people.capture(*(user(f"x-{name}", email=f"{name}@orchard.test", team="meadow") for name in ("gil", "root")))
    assert gil.get("/me").json()["users"] == {"meadow": "x-gil", TEAM: "gil"}
    unnamed = search(gil, "gate")
    assert unnamed.status_code == 422 and "meadow, orchard" in unnamed.text
    assert (found(gil, "gate", team_id=TEAM), found(gil, "gate", team_id="meadow")) == (WITH_BOARD, {"theirs"})
    assert gil.get("/documents/board", params={"team_id": TEAM}).status_code == 200
    assert gil.post("/rag/search_docs?team_id=meadow", json={"query": "gate", "team_id": TEAM}).status_code == 403
    agent = people.holding("gil")
    assert "is sold" in call(agent, "search", query="gate", team_id=TEAM).text
    assert "name one of your teams" in call(agent, "search", query="gate").text

    people.capture(*(user(f"x-{name}", active=False, team="meadow", at=1) for name in ("gil", "root")))
    assert found(gil, "gate") == WITH_BOARD
    assert root.get("/tokens").status_code == 200


def test_an_address_that_two_active_users_have_is_neithers(people):
    browser = people.signed_in(people.add("hal", member=True))
    people.capture(user("hal2", email="hal@orchard.test"))
    assert "Several people in orchard" in search(browser, "gate").json()["detail"]
    people.capture(user("hal", active=False, at=1))
    assert found(browser, "gate") == OPEN


def test_admins_are_those_of_the_setting_and_their_agents_are_not(people, api):
    root = people.signed_in(people.provider.account("root"))
    assert root.post("/tokens", json={"team_id": TEAM}).status_code == 201
    assert api.home.ledger.access_log.newest(1)[0]["actor"] == "admin:root@orchard.test"
    demoted = people.browser(people.other_process(oidc_admins=""))
    demoted.cookies = root.cookies
    assert demoted.get("/tokens").status_code in (401, 403)
    people.add("root")
    agent = people.holding("root")
    assert agent.get("/tokens").status_code == 200
    assert "is open" in call(agent, "search", query="gate").text
    assert call(agent, "read_document", source_id="board").json()["result"]["isError"]


@pytest.mark.parametrize(
    "headers",
    [{"Sec-Fetch-Site": "cross-site"}, {"Sec-Fetch-Site": "same-site"}, {"Origin": "https://wiki.orchard.test"}],
)
def test_another_sites_page_cannot_use_a_session(people, headers):
    root = people.signed_in(people.provider.account("root"))
    for method, path in (("POST", "/operations/audit"), ("POST", "/auth/sign-out"), ("GET", "/me")):
        assert root.request(method, path, headers=headers).status_code == 403
    assert root.get("/me", headers={"Origin": URL}).status_code == 200
    assert call(root, "search", query="gate").status_code == 401


def test_a_cookie_that_is_changed_is_no_session(people):
    ((name, cookie),) = people.signed_in(people.add("ivo")).cookies.items()
    changed = base64.urlsafe_b64encode(base64.urlsafe_b64decode(cookie + "==").replace(b"ivo@", b"root@")).decode()
    for value, status in ((cookie, 200), (changed.rstrip("="), 401), ("%%%", 401)):
        assert people.browser().get("/me", headers={"Cookie": f"{name}={value}"}).status_code == status


def test_a_way_back_works_once_and_only_in_the_browser_that_set_out(people):
    def outcome(browser, url):
        return browser.get(url).headers["location"].partition("#")[2]

    name, mine, other = people.add("jo"), people.browser(), people.browser()
    back, second_tab, others = (people.way_back(each, name) for each in (mine, mine, other))
    assert outcome(other, back) == "not-signed-in=expired"
    code, others_code = (parse_qs(urlsplit(each).query)["code"][0] for each in (back, others))
    assert outcome(other, others.replace(others_code, code)) == "not-signed-in=provider"
    assert other.get("/me").status_code == 401
    assert [outcome(mine, each) for each in (back, second_tab)] == ["signed-in=yes"] * 2
    assert outcome(mine, back) == "not-signed-in=expired"
    assert outcome(mine, "/auth/callback?error=access_denied") == "not-signed-in=denied"


def test_an_id_token_for_another_attempt_is_refused(people):
    browser = people.browser()
    there = browser.get("/auth/sign-in").headers["location"].replace("nonce=", "nonce=x")
    assert browser.get(people.provider.approve(there, people.add("jo"))).headers["location"].endswith("=provider")
    people.signed_in("jo")


def test_an_access_token_needs_signature_issuer_audience_and_time(people):
    name = people.add("lu", member=True)
    assert (
        found(people.holding(name), "gate")
        == found(people.holding(name, aud=["x", f"{URL}/mcp"]), "gate")
        == WITH_BOARD
    )
    wrong = [{"key": RSAKey.generate_key()}, {"iss": "https://other.test"}, {"aud": "console"}, {"aud": None}]
    wrong += [{"aud": "http://testserver"}, {"exp": int(time.time()) - 10}, {"exp": None}, {"nbf": 2**40}]
    assert [people.holding(name, **claims).get("/me").status_code for claims in wrong] == [401] * len(wrong)

    def encoded(header):
        return base64.urlsafe_b64encode(json.dumps(header).encode()).decode().rstrip("=")

    _, body, signature = people.holding(name).headers["Authorization"].split(".")
    headers = [{"alg": "none"}, [], {"alg": []}, {"alg": "ES256"}, {"alg": "RS256", "kid": {}, "crit": 1}, "alg", 7]
    tokens = [f"{encoded(header)}.{body}.{end}" for header in headers for end in ("", signature)]
    tokens += ["..", "a.b.c", jwt.encode({"alg": "HS256"}, {"aud": URL}, OctKey.generate_key())]
    for token in tokens:
        answer = people.browser().get("/me", headers={"Authorization": f"Bearer {token}"})
        assert answer.status_code == 401 and 'error="invalid_token"' in answer.headers["WWW-Authenticate"], token

    app = people.other_process(oidc_audience="api://rag", public_url=None)
    assert people.holding(name, app, aud="api://rag").get("/me").status_code == 200
    assert people.holding(name, app, aud="http://testserver").get("/me").status_code == 401


def test_a_provider_may_change_its_key_or_be_away(people, api, monkeypatch):
    name, app, provider = people.add("max"), people.other_process(), people.provider
    browser = people.signed_in(name)
    with provider.away():
        assert people.holding(name, app).get("/me").status_code == 503
        assert people.browser(app).get("/auth/sign-in").headers["location"].endswith("#not-signed-in=provider")
        assert (browser.get("/me").status_code, api.public.get("/me").status_code) == (200, 200)

    monkeypatch.setattr("rag_ingest_dagster.web.signin.provider._PAUSE_SECONDS", 0)
    old = people.holding(name, app)
    assert old.get("/me").status_code == 200
    provider.change_key()
    assert [each.get("/me").status_code for each in (people.holding(name, app), old)] == [200, 401]
    assert people.holding(name).get("/me").status_code == 200

    monkeypatch.setattr("rag_ingest_dagster.web.signin.provider._PAUSE_SECONDS", 3600)
    asked = len(provider.asked)
    assert [old.get("/me").status_code for _ in range(3)] == [401] * 3 and len(provider.asked) == asked


def test_the_official_client_finds_the_provider_and_signs_its_user_in(people):
    name = people.add("ned", member=True)

    def approve(url):
        there = httpx.get(url).headers["location"]
        httpx.get(people.provider.approve(there, name))

    async def open_url(url):
        threading.Thread(target=approve, args=[url]).start()

    @asynccontextmanager
    async def over_http(url):
        auth = BrowserAuth(client_name="host", open_url=open_url)
        async with (
            httpx2.AsyncClient(auth=auth, timeout=120, trust_env=False) as http,
            Client(streamable_http_client(url, http_client=http)) as client,
        ):
            yield client

    apps = []

    async def later(scope, receive, send):
        await apps[0](scope, receive, send)

    with served(later) as url:
        apps.append(people.other_process(public_url=url))
        challenge = httpx.post(f"{url}/mcp").headers["WWW-Authenticate"]
        metadata = f"{url}/.well-known/oauth-protected-resource/mcp"
        assert challenge == f'Bearer resource_metadata="{metadata}", scope="openid email"'
        described = httpx.get(metadata).json()
        assert (described["resource"], described["authorization_servers"]) == (f"{url}/mcp", [people.provider.url])
        with connected(over_http(f"{url}/mcp")) as agent:
            assert agent.found() == WITH_BOARD


def test_without_a_provider_there_are_only_tokens(people):
    browser = people.browser(people.other_process(oidc_issuer=None))
    assert browser.get("/auth/session").json() == {"provider": False, "signed_in": False}
    assert {browser.get(path).status_code for path in ("/auth/sign-in", "/.well-known/oauth-protected-resource")} == {
        404
    }
    assert browser.get("/me").headers["WWW-Authenticate"] == "Bearer"


@pytest.mark.parametrize(
    "given",
    [
        {"oidc_issuer": "http://id.orchard.test"},
        {"public_url": "http://localhost.orchard.test"},
        {"public_url": "rag.orchard.test"},
        {"oidc_admins": "*@orchard.test"},
        {"oidc_admins": "a@orchard.test b@orchard.test"},
    ],
)
def test_an_unsafe_setting_is_refused(given):
    with pytest.raises(SetupError, match=f"RAG_{next(iter(given)).upper()}"):
        load_settings(_env_file=None, **given)
