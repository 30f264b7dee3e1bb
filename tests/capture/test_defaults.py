"""What no event has labelled: undescribed channels and the bucket's objects."""

import json

from typer.testing import CliRunner

from rag_ingest_dagster.cli.app import app
from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.health.channels import list_channels
from rag_ingest_dagster.health.health import health
from rag_ingest_dagster.upkeep.erase import erase
from tests.support.events import TEAM, channel, doc, message, uploaded
from tests.support.upgrades import rebuilt
from tests.web.client import Api, search

MEMBERS = "channel-members"


def said_in(*names, **fields):
    return [message(name, "pear", channel_id=name, **fields) for name in names]


def labels(home):
    return {chunk.source_id: chunk.visibility for chunk in home.chunks()}


def test_a_message_that_overtakes_its_channel_is_private_once_the_team_describes_any(home):
    home.ingest(*said_in("early"), *said_in("other", team="apiary"), channel("member.added", "early", user_id="ada"))
    assert home.search("pear") == ["early"]
    home.capture(channel("created", "open"))
    assert (home.search("pear"), home.search("pear", as_user="ada")) == ([], ["early"])
    home.ingest(*said_in("open", "board", "lobby"), doc("nowhere", "pear"))
    assert {name for name, label in labels(home).items() if label == "public"} == {"open", "nowhere"}
    home.ingest(channel("created", "board", private=True), channel("created", "lobby"))
    assert set(home.search("pear")) == {"open", "lobby", "nowhere"}
    home = rebuilt(home)
    assert set(home.search("pear")) == {"open", "lobby", "nowhere"}
    assert home.search("pear", team="apiary") == ["other"]


def test_erasing_the_only_description_opens_nothing(home):
    home.ingest(channel("created", "described"), *said_in("described", "unknown"))
    erase(home.services, TEAM, channel_id="described")
    home = rebuilt(home)
    assert labels(home) == {"unknown": MEMBERS}
    erase(home.services, TEAM)
    home = rebuilt(home)
    home.ingest(*said_in("later", at=None))
    assert labels(home) == {"later": MEMBERS}


def test_the_setting_survives_a_lost_ledger_until_another_value_is_given(make_home):
    home = make_home(unknown_channels="private")
    home.ingest(*said_in("a"))
    home = rebuilt(home, unknown_channels=None)
    assert labels(home) == {"a": MEMBERS}
    home = home.reopened(unknown_channels="open")
    home.ingest(channel("created", "b"), *said_in("c"))
    home = rebuilt(home, unknown_channels=None)
    assert labels(home) == {"a": "public", "c": "public"}
    assert home.reopened(unknown_channels="auto").search("pear") == []


def test_only_who_could_read_them_is_told_which_channels_are_undescribed(home):
    api = Api(home)

    def finding():
        return health(home.services, only=["undescribed_channels"])[0]

    home.ingest(channel("created", "open"), *said_in("open"))
    assert (finding().state, search(api.public, "pear").json()["warnings"]) == ("ok", [])
    home.ingest(*said_in("merger"))
    assert (finding().state, "merger of orchard" in finding().summary) == ("warning", True)
    platform = api.client(TEAM, "public", MEMBERS)
    askers = [(api.admin, {"team_id": TEAM}), (platform, {}), (platform, {"as_user": "bo"}), (api.public, {})]
    warnings = [search(client, "pear", **asked).json()["warnings"][0] for client, asked in askers]
    assert all("no event has described" in each for each in warnings)
    assert ["merger" in each for each in warnings] == [True, True, False, False]
    assert not any("merger" in api.public.get(route).text for route in ("/health", "/status", "/metrics", "/summary"))
    described = [api.public.post("/ingest/one", json=channel("created", name)) for name in ("merger", "new")]
    assert [each.status_code for each in described] == [403, 202]


def test_the_command_lists_channels_for_an_operator_or_a_user(home):
    home.ingest(
        channel("created", "open", name="Open"),
        channel("created", "board", private=True),
        channel("member.added", "board", user_ids=["ada", "bo"]),
        channel("member.removed", "board", user_id="bo", at=1),
        channel("deleted", "gone"),
        message("hidden", "pear", channel_id="open", visibility="internal"),
        *said_in("open", "board", "unknown", "gone"),
    )

    def run(*more):
        arguments = ["channels", "--team", TEAM, *more]
        return CliRunner().invoke(app, arguments, env={"RAG_HOME": str(home.settings.home)}).stdout

    columns = ("channel_id", "name", "private", "described", "members", "messages")
    rows = [
        ("board", None, True, True, 1, 1),
        ("open", "Open", False, True, 0, 2),
        ("unknown", None, True, False, 0, 1),
    ]
    assert json.loads(run("--json")) == [dict(zip(columns, row, strict=True)) for row in rows]
    for user, expected in (("ada", {"board": 1, "open": 1}), ("bo", {"open": 1})):
        assert {v["channel_id"]: v["messages"] for v in json.loads(run("--json", "--as-user", user))} == expected
    assert run().splitlines()[-1].split() == ["unknown", "yes", "no", "0", "1"]
    erase(home.services, TEAM, channel_id="unknown", before=now())
    assert [each["channel_id"] for each in list_channels(home.ledger, TEAM)] == ["board", "open"]


def test_narrowing_the_buckets_visibility_narrows_what_was_scanned_at_once_and_for_good(home):
    for name in ("scanned", "unlabelled", "labelled"):
        home.put(f"{TEAM}/{name}", "pear")
    home.ingest(
        uploaded("unlabelled", f"{TEAM}/unlabelled", mime="text/plain"),
        uploaded("labelled", f"{TEAM}/labelled", mime="text/plain", visibility="public"),
    )
    home.scan()
    assert len(home.search("pear")) == 3
    home = home.reopened(bucket_visibility="internal")
    assert home.search("pear") == ["labelled"]
    home = home.reopened(bucket_visibility=None)
    home.put(f"{TEAM}/later", "pear")
    home.scan()
    expected = dict.fromkeys(["scanned", "unlabelled", "later"], "internal") | {"labelled": "public"}
    assert labels(home) == labels(rebuilt(home)) == expected


def test_what_a_notification_announces_on_an_external_bucket_is_not_public_until_that_is_said(make_home, tmp_path):
    (tmp_path / "media").mkdir()
    home = make_home(bucket_url=str(tmp_path / "media"))
    home.put(f"{TEAM}/a.txt", "pear")
    home.ingest({"Records": [{"s3": {"bucket": {"name": "media"}, "object": {"key": f"{TEAM}/a.txt"}}}]})
    assert labels(home) == {"a.txt": "confidential"}
    home = rebuilt(home)
    assert labels(home) == {"a.txt": "confidential"}
    home = home.reopened(bucket_visibility="public")
    home.settle()
    assert home.search("pear") == ["a.txt"]
