"""With no user, an agent reads private channels only where its address names `channel-members`. Its model cannot."""

import json

from tests.support.events import TEAM, channel, message
from tests.web.everything import tool

MEMBERS = "channel-members"


def test_a_platform_s_token_reads_no_private_channel_unless_the_address_names_it(api):
    api.home.ingest(
        channel("created", "yard"),
        channel("created", "board", private=True),
        message("open", "the gate", channel_id="yard"),
        message("plain", "a secret gate", channel_id="board", reply_to="open", at=1),
        message("labelled", "a secret gate", channel_id="board", reply_to="open", at=2, visibility="internal"),
        message("loose", "a secret gate", visibility=MEMBERS),
    )
    client = api.client(TEAM, "public", "internal", MEMBERS)

    def found(address="/mcp", **arguments):
        page = tool(client, "search", address, query="gate", **arguments)["structuredContent"]
        sides = (each for match in page["matches"] for side in ("before", "after") for each in match.get(side, ()))
        return {each["source_id"] for each in (*page["matches"], *sides)}

    def reads(name, address="/mcp", **arguments):
        return "secret" in json.dumps(tool(client, "read_document", address, source_id=name, **arguments))

    assert "secret" not in json.dumps(tool(client, "search", query="gate"))
    assert (found(), found(filters={"channel_id": "board"})) == ({"open"}, set())
    assert not any(map(reads, ["open", "plain", "labelled"]))
    wider = {"filters": {"visibility": MEMBERS}}
    assert tool(client, "search", query="gate", **wider)["isError"]
    assert tool(client, "ask", question="secret gate", **wider)["isError"]
    assert not reads("plain", visibility=MEMBERS)
    assert "board" not in json.dumps([tool(client, "list_channels"), tool(client, "read_messages")])
    assert found("/mcp?as_user=bo", **wider) == {"open"}
    named = f"/mcp?visibility=public&visibility={MEMBERS}"
    assert (found(named), reads("plain", named)) == ({"open", "plain", "loose"}, True)
    assert tool(api.public, "read_document", source_id="plain", visibility=MEMBERS)["isError"]
    assert api.public.post(named, json={}).status_code == 403
