"""The SDK's own client, over both transports. Whatever must stay hidden has `secret` in it."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, asynccontextmanager, contextmanager
from pathlib import Path

import httpx2
import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from rag_ingest_dagster.domain.clock import DAY, now
from rag_ingest_dagster.stores.ledger import tokens
from tests.support.events import TEAM, channel, deleted, doc, message, paragraphs
from tests.support.fakes import FakeEmbedder
from tests.support.home import Home
from tests.support.serving import served
from tests.web.client import Api

HIDDEN = ["secret-doc", "secret-aside", "secret-board", "secret-theirs"]
WIDE = '"quoted" ' * 30 + "\n" + "антонівка " * 100


class NoisyEmbedder(FakeEmbedder):
    def embed_queries(self, texts):
        print("noise from a library")
        os.write(1, b"noise from its C code\n")
        return super().embed_queries(texts)


def noisy_parts():
    print("noise from a plugin")
    return {"embedder": NoisyEmbedder()}


@pytest.fixture(scope="module")
def api(tmp_path_factory, milvus_uri):
    home = Home(tmp_path_factory.mktemp("home"), milvus_uri, {"embedder": FakeEmbedder()})
    ops = {"channel_id": "c1"}
    home.ingest(
        channel("created", "c1", name="ops"),
        channel("created", "c9", name="board", private=True),
        channel("member.added", "c9", user_id="ada"),
        message("ask", "what is the code of the gate?", author_name="Birch", **ops),
        message("secret-aside", "the secret gate", at=30, visibility="internal", **ops),
        message("answer", "4471, then the hash key", at=60, author_name="Alder", **ops),
        message("secret-board", "a secret gate for the board", channel_id="c9"),
        doc("a/guide #1", "# Store\n\n## Cold\n\nKeep apples at 2 °C.", title="Guide", url="https://wiki.test/guide"),
        doc("links", "Zymurgy is explained at https://wiki.test/guide"),
        doc("long", paragraphs(12, "plum")),
        doc("wide", WIDE, title="T" * 900, metadata={f"key{number}": "v" * 100 for number in range(30)}),
        doc("gone", "a gate that was removed"),
        deleted("doc", "gone", at=5),
        doc("secret-doc", "the secret gate plan", visibility="internal"),
        doc("secret-theirs", "a secret gate of another team", team="meadow"),
        doc("sealed", "sealed words", visibility="confidential"),
    )
    yield Api(home)
    home.close()


class Agent:
    def __init__(self, portal, client):
        self._portal, self._client = portal, client

    def tools(self):
        return {tool.name: tool for tool in self._portal.call(self._client.list_tools).tools}

    def call(self, tool, **arguments):
        return self._portal.call(self._client.call_tool, tool, arguments)

    def answer(self, tool, **arguments):
        result = self.call(tool, **arguments)
        (content,) = result.content
        assert not result.is_error, content.text
        assert json.loads(content.text) == result.structured_content
        assert len(content.text) <= arguments.get("max_characters", 12_000)
        return result.structured_content

    def refusal(self, tool, **arguments):
        result = self.call(tool, **arguments)
        assert result.is_error, result
        return result.content[0].text

    def found(self, query="gate", **arguments):
        page = self.answer("search", query=query, top_k=50, max_characters=100_000, **arguments)
        return {each["source_id"] for match in page["matches"] for each in (match, *beside(match))}

    def secrets(self, **arguments):
        """Those that a search finds, which are also those that can be read."""
        found = self.found(**arguments) & set(HIDDEN)
        assert found == {
            name for name in HIDDEN if not self.call("read_document", source_id=name, **arguments).is_error
        }
        return found


def beside(source):
    return [*source.get("before", []), *source.get("after", [])]


@contextmanager
def connected(client):
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(client) as entered:
        yield Agent(portal, entered)


@pytest.fixture(scope="module")
def url(api):
    with served(api.app) as address:
        yield f"{address}/mcp"


@pytest.fixture
def connect(api, url):
    @asynccontextmanager
    async def over_http(address, secret, mode):
        # As a proxy passes it on.
        headers = {"Authorization": f"Bearer {secret}", "Host": "rag.example.org"}
        async with (
            httpx2.AsyncClient(headers=headers, timeout=120, trust_env=False) as http,
            Client(streamable_http_client(address, http_client=http), mode=mode) as client,
        ):
            yield client

    def connect(team=TEAM, *visibilities, query="", mode="auto", **how):
        _, secret = api.tokens.issue(team, visibilities, **how)
        return stack.enter_context(connected(over_http(url + query, secret, mode)))

    with ExitStack() as stack:
        yield connect


def searches_and_reads(agent):
    tools = agent.tools()
    assert list(tools) == ["search", "read_document", "list_channels", "read_messages", "find_experts", "ask"]
    assert all(tool.annotations.read_only_hint and "$ref" not in str(tool.input_schema) for tool in tools.values())
    (match,) = agent.answer("search", query="code of the gate", top_k=1, mode="keyword")["matches"]
    assert (match["source_id"], match["citation"]) == ("ask", "Birch, #ops, 2026-03-02 09:00 UTC")
    assert [(each["author"], each["text"]) for each in beside(match)] == [("Alder", "4471, then the hash key")]
    read = agent.answer("read_document", source_id="answer", kind="message")
    assert [each["text"] for each in (*read["before"], *read["passages"])] == [match["text"], beside(match)[0]["text"]]
    read = agent.answer("read_document", source_id="a/guide #1")
    assert (read["citation"], read["url"], "next" in read) == ("Guide", "https://wiki.test/guide", False)
    assert read["passages"][0]["text"].endswith("Keep apples at 2 °C.")


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_an_agent_searches_and_reads_over_http(connect, mode):
    searches_and_reads(connect(mode=mode, read_only=True))


def command(api, *options):
    settings = api.home.options | {"plugin": f"{__name__}:noisy_parts"}
    environment = {
        f"RAG_{name.upper()}": str(settings[name]) for name in ("home", "milvus_uri", "milvus_alias", "plugin")
    }
    environment["PYTHONPATH"] = str(Path(__file__).parents[2])
    return [sys.executable, "-m", "rag_ingest_dagster", "mcp", "--team", TEAM, *options], environment


@pytest.mark.slow
def test_an_agent_searches_and_reads_over_stdio_as_one_user(api, tmp_path):
    (program, *arguments), environment = command(api, "--as-user", "ada")
    server = StdioServerParameters(command=program, args=arguments, env=environment, cwd=tmp_path)
    with connected(Client(server)) as agent:
        searches_and_reads(agent)
        assert agent.secrets() == {"secret-board"}
        assert "another team" in agent.refusal("search", query="gate", team_id="meadow")


@pytest.mark.slow
def test_standard_output_carries_only_the_protocol(api, tmp_path):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    search = {"name": "search", "arguments": {"query": "gate", "top_k": 50}}
    arguments, environment = command(api)
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(arguments, env=environment, cwd=tmp_path, encoding="utf-8", **pipes) as server:
        for number, (method, params) in enumerate([("initialize", hello), ("tools/call", search)]):
            request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
            print(json.dumps(request), file=server.stdin, flush=True)
            if method == "initialize":
                print('{"jsonrpc": "2.0", "method": "notifications/initialized"}', file=server.stdin, flush=True)
            assert json.loads(line := server.stdout.readline())["id"] == number
        rest, errors = server.communicate()
    assert ("4471" in line, "secret" in line, rest, server.returncode) == (True, False, "", 0)
    assert all(f"noise from {source}" in errors for source in ("a plugin", "a library", "its C code"))


def test_the_graph_is_followed_unless_that_is_turned_off(connect):
    agent, asked = connect(), {"query": "zymurgy", "mode": "keyword"}
    _, linked = agent.answer("search", **asked)["matches"]
    assert (linked["citation"], linked["url"]) == ("Guide, Store, Cold", "https://wiki.test/guide")
    assert linked["reached_by"].startswith("from links by the link")
    assert agent.found(**asked, expand=False) == {"links"}


def test_each_token_has_its_own_reach(connect):
    both = (TEAM, "public", "channel-members")
    assert connect().secrets() == set()
    assert connect(TEAM, "public", "internal").secrets() == {"secret-doc", "secret-aside"}
    assert connect(user_id="ada").secrets() == connect(*both, query="?as_user=ada").secrets() == {"secret-board"}
    assert connect(user_id="bo").secrets() == connect(*both, query="?as_user=bo").secrets() == set()
    assert connect(query="?as_user=ada").secrets() == set()
    assert connect("meadow").secrets() == {"secret-theirs"}


@pytest.mark.parametrize(
    ("visibilities", "query"), [(["public"], ""), (["public", "internal", "channel-members"], "?as_user=bo")]
)
def test_no_argument_widens_the_reach(connect, visibilities, query):
    agent = connect(TEAM, *visibilities, query=query)
    assert "team_id" not in agent.tools()["search"].input_schema["properties"]
    for wider in ({"team_id": "meadow"}, {"as_user": "ada"}, {"filters": {"visibility": ["public", "internal"]}}):
        assert agent.refusal("search", query="gate", **wider).startswith(next(iter(wider)))
        assert agent.refusal("read_document", source_id="secret-theirs", **wider).startswith(next(iter(wider)))
    assert "secret" not in str(agent.call("search", query="gate", filters={"visibility": "channel-members"}))
    assert agent.found(filters={"source_id": HIDDEN}, context=20) == set()
    assert len({agent.refusal("read_document", source_id=name) for name in (*HIDDEN, "gone", "never")}) == 1


def test_an_admin_names_the_team_in_each_call_or_in_the_address(connect):
    free, pinned = connect(None), connect(None, query="?team_id=meadow")
    assert "team_id" in free.tools()["search"].input_schema["required"]
    assert "must name the team" in free.refusal("search", query="gate")
    assert free.found(team_id="meadow") == pinned.found() == {"secret-theirs"}
    assert "another team" in pinned.refusal("search", query="gate", team_id=TEAM)
    assert not free.found(team_id=TEAM) & set(HIDDEN)
    assert not free.secrets(team_id=TEAM)
    for label in ("internal", "channel-members"):
        assert "reaches only public" in free.refusal(
            "search", query="gate", team_id=TEAM, filters={"visibility": label}
        )
    named = connect(
        None, query=f"?team_id={TEAM}&visibility=internal&visibility=channel-members&visibility=confidential"
    )
    assert named.secrets() == {"secret-doc", "secret-aside", "secret-board"}
    assert named.answer("read_document", source_id="secret-board")["channel_id"] == "c9"
    assert "confidential" in named.refusal("read_document", source_id="sealed")
    assert connect(None, query=f"?team_id={TEAM}&as_user=ada").secrets() == {"secret-board"}


def test_leaving_a_channel_revoking_and_expiry_hold_in_an_open_connection(api, connect, monkeypatch):
    api.home.capture(channel("member.added", "c9", user_id="cy"))
    member, expiring, revoked = connect(user_id="cy"), connect(expires_days=1), connect(mode="legacy")
    assert "secret-board" in member.found()
    assert expiring.found() == revoked.found()
    api.home.capture(channel("member.removed", "c9", user_id="cy", at=9))
    api.tokens.revoke(api.tokens.all()[-1].id)
    monkeypatch.setattr(tokens, "now", lambda: now() + 2 * DAY)
    assert member.secrets() == set()
    for agent in (expiring, revoked):
        with pytest.raises(MCPError):
            agent.found()


def test_the_route_refuses_as_the_others_do(api):
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    assert api.public.post("/mcp", json=ping).json()["result"] == {}
    assert api.anonymous.post("/mcp", json=ping).status_code == 401
    assert api.public.post("/mcp?team_id=meadow", json=ping).status_code == 403
    assert api.client(user_id="bo").post("/mcp?as_user=ada", json=ping).status_code == 403
    assert api.public.post("/mcp", content=iter([b" " * 400_000])).status_code == 413
    assert api.public.post("/mcp", content=b"{", headers={"Content-Type": "application/json"}).status_code == 400
    assert api.public.get("/mcp").status_code == 405
    assert api.client(read_only=True).post("/mcp/", json=ping).json()["result"] == {}


@pytest.mark.parametrize("version", ["2025-11-25", "2026-07-28"])
def test_a_page_must_be_local_or_of_a_listed_origin(api, monkeypatch, version):
    def refuses(origin):
        headers = {"Origin": origin, "MCP-Protocol-Version": version}
        answer = api.public.post("/mcp", json={"jsonrpc": "2.0", "id": 1, "method": "ping"}, headers=headers)
        return (answer.status_code, answer.text) == (403, "Invalid Origin header")

    services = api.home.services
    monkeypatch.setattr(services, "settings", services.settings.model_copy(update={"mcp_origins": ["https://a.test/"]}))
    assert not any(map(refuses, ["http://localhost:6274", "http://127.0.0.1", "https://a.test"]))
    # The last is the request's own host, as it is after a page's name has been pointed at this server.
    assert all(map(refuses, ["https://b.test", "http://localhost.b.test", "null", "http://testserver"]))


def test_the_pages_of_a_search_fit_and_join_up(connect):
    agent, pages, offset = connect(), [], 0
    everything = agent.answer("search", query="gate", top_k=50, max_characters=100_000)
    while offset is not None:
        pages.append(agent.answer("search", query="gate", offset=offset, max_characters=2000))
        offset = pages[-1].get("next_offset")
    matches = [match for page in pages for match in page["matches"]]
    for match, whole in zip(matches, everything["matches"], strict=True):
        assert match == whole or (match["cut"] and match["text"] and whole["text"].startswith(match["text"]))
        assert match["citation"] == whole["citation"]
    assert "wide" in {match["source_id"] for match in matches if "cut" in match}


@pytest.mark.parametrize(("name", "budget"), [("long", 2000), ("long", 6000), ("wide", 2000)])
def test_the_pages_of_a_document_fit_and_join_up(api, connect, name, budget):
    agent, texts, position = connect(), {}, {}
    while position is not None:
        page = agent.answer("read_document", source_id=name, max_characters=budget, **position)
        for each in page["passages"]:
            texts[each["passage"]] = texts.get(each["passage"], "") + each["text"]
        position = page.get("next")
    assert list(texts.values()) == api.home.texts()[name]


def test_a_wrong_call_is_told_its_cause(api, connect, monkeypatch):
    agent = connect()
    assert agent.refusal("search", query=" ") == "query is empty"
    assert agent.refusal("search", query="gate", filters={"chanel": "c1"}).startswith("filters.chanel")
    assert agent.refusal("search", query="gate", max_characters=10).startswith("max_characters")
    assert agent.refusal("read_document", source_id="long", passage=99).startswith("passage")
    assert agent.refusal("read_document", source_id="ask", character=99).startswith("character")
    with pytest.raises(MCPError, match="no such tool"):
        agent.call("erase")
    monkeypatch.setattr(api.home.services.vectors, "fetch", lambda *_: int("secret words"))
    assert "the log has the cause" in agent.refusal("read_document", source_id="long")
