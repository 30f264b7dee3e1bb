"""Takes erased users out of an event that has to stay."""

import json
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any

from rag_ingest_dagster.domain.errors import TerminalError
from rag_ingest_dagster.domain.events import Event, RawEvent
from rag_ingest_dagster.domain.labels import listed
from rag_ingest_dagster.sources.envelope import places_in
from rag_ingest_dagster.sources.fields import Fields, Limits, if_readable
from rag_ingest_dagster.sources.mappings.expressions import Expression
from rag_ingest_dagster.sources.mappings.rules import Rule

_ANY_ID = Fields({}, Limits())


def without_users(event: Event, user_ids: Collection[str], rule: Rule | None = None) -> RawEvent:
    """From wherever an envelope names its author, its actor or a channel's members, and from where its rule looks."""

    def is_erased(value: object) -> bool:
        return if_readable(_ANY_ID.as_id, "id", value) in user_ids

    body = json.loads(event.raw.body.decode("utf-8-sig"))
    wrote = event.user_id in user_ids
    if rule and wrote:
        for expression in filter(None, map(rule.expressions.get, ("user_id", "author_name"))):
            _blank_sources(body, expression, is_erased if expression.name == "user_id" else bool)
    # Without its author, whoever acted would be taken for that.
    if isinstance(actor := body.get("actor"), dict) and (wrote or is_erased(actor.get("id"))):
        del body["actor"]
    for place in places_in(body):
        for name in {"user_id", "author_user_id", "user_ids", "author_name"} & place.keys():
            kept = [each for each in listed(place[name]) if not is_erased(each)]
            if not kept or (wrote and name != "user_ids"):
                del place[name]
            elif isinstance(place[name], list):
                place[name] = kept
    return replace(
        event.raw, body=json.dumps(body, ensure_ascii=False).encode(errors="backslashreplace"), digest=event.digest
    )


def _blank_sources(body: dict[str, Any], expression: Expression, tells: Callable[[object], bool]) -> None:
    """Blanks the values that the expression's result is made of, and none that merely equal it, as a task's id may."""
    if not tells(told := if_readable(expression.of, body)):
        return
    places, nodes = [], list[Any]([body])
    for node in nodes:
        for name, value in node.items() if isinstance(node, dict) else enumerate(node):
            if isinstance(value, dict | list):
                nodes.append(value)
            elif value not in (None, "") and str(value).removesuffix(".0") in str(told):
                places.append((node, name, value))
    # All go, and those come back that make no difference: `a || b` finds the same id in a second place.
    for blank in (None, ""):
        for node, name, _ in places:
            node[name] = blank
        with suppress(TerminalError):
            # A function such as join() takes no null, and the event has to stay readable.
            expression.of(body)
            break
    without = if_readable(expression.of, body)
    for node, name, value in places:
        node[name] = value
        if if_readable(expression.of, body) != without:
            node[name] = blank
