"""The ways that lead on from a document, each with the share of its score that it may pass along."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from rag_ingest_dagster.domain.documents import Document
from rag_ingest_dagster.domain.graph import Node, Relation, Spoke
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.domain.names import name_key, name_words
from rag_ingest_dagster.domain.visibility import CONFIDENTIAL
from rag_ingest_dagster.searching.matches import Way
from rag_ingest_dagster.searching.surroundings import Surroundings, links_to
from rag_ingest_dagster.text.cues import is_everyday
from rag_ingest_dagster.text.entities import is_a_guess

_TO_ITS_PAGE = 0.95
"""From a mention of a name to the document that is about it, or along a link."""
_TO_A_MENTION = 0.75
"""The other way."""
_SHARED_NAME = 0.75
_SHARED_GUESS = 0.4
"""A word in lower case that no dictionary has."""
_TO_ITS_AUTHOR = 0.75
_REPLY = 0.6
_SHARED_LABEL = 0.5
_ELSEWHERE = 0.5
"""What is left where the name or link is not in the passage that matched."""
_IN_THE_QUERY = 0.5
"""The search has already looked for the mentions of a name that the query has."""

_NAMES_FOLLOWED = 16
_LINKS_FOLLOWED = 8
_LABELS_FOLLOWED = 8
_AUTHORS_FOLLOWED = 2
"""Each costs a search."""
_PLAIN_WORDS = 40
_PLAIN_NAME_WORDS = 3


class Lead(NamedTuple):
    share: float
    way: Way
    spoke: Spoke | None = None
    """It leads to the documents that have this edge,"""
    keys: tuple[DocumentKey, ...] = ()
    """or else to these, which its own edge names."""
    through: str = ""


def as_phrase(text: str) -> str:
    """A name occurs in the text if its key, between spaces, occurs in this."""
    return f" {' '.join(name_words(text))} "


def leads_from(document: Document, passage: str | None, asked: str, around: Surroundings) -> Iterator[Lead]:
    """`passage` is the part of it that matched, if it matched. `asked` is the query as a phrase."""
    key = document.key
    if document.visibility != CONFIDENTIAL:
        yield from _names(document, passage, asked)
        yield from _links(document, passage, around)
        for topic in document.topics[:_LABELS_FOLLOWED]:
            yield Lead(_SHARED_LABEL, "topic", Spoke("MENTIONS", Node("Topic", topic)))
    if document.reply_to:
        answered = DocumentKey(key.team_id, "message", document.reply_to)
        yield Lead(_REPLY, "reply", keys=(answered,), through=document.reply_to)
    if key.kind == "message":
        yield Lead(_REPLY, "reply", Spoke("REPLIES_TO", Node("Message", key.source_id)))
    if document.project_id:
        yield Lead(_SHARED_LABEL, "project", Spoke("BELONGS_TO", Node("Project", document.project_id)))
    if key.kind == "media":
        yield Lead(_TO_A_MENTION, "attachment", Spoke("ATTACHED_TO", Node("File", key.source_id)))
    for name in document.attachments[:_LABELS_FOLLOWED]:
        yield Lead(_TO_ITS_PAGE, "attachment", keys=(DocumentKey(key.team_id, "media", name),), through=name)
        yield Lead(_SHARED_LABEL, "attachment", Spoke("ATTACHED_TO", Node("File", name)))


def leads_to_authors(
    hits: Sequence[tuple[Document, str]], around: Surroundings, written: Callable[[str], Sequence[DocumentKey]]
) -> Iterator[tuple[Document, Lead]]:
    """From the users whom these passages name to the best of what they wrote, which `written` gives."""
    named = [
        (document, name)
        for document, passage in hits
        for matched in [as_phrase(passage)]
        for name in document.names[:_NAMES_FOLLOWED]
        if f" {name_key(name)} " in matched
    ]
    users, followed = around.authors({name_key(name) for _, name in named}), set[str]()
    for document, name in named:
        user_id = users.get(name_key(name))
        if user_id and user_id not in (document.user_id, *followed) and len(followed) < _AUTHORS_FOLLOWED:
            followed.add(user_id)
            yield document, Lead(_TO_ITS_AUTHOR, "name", keys=tuple(written(user_id)), through=name)


def _names(document: Document, passage: str | None, asked: str) -> Iterator[Lead]:
    def lead(share: float, relation: Relation, name: str) -> Lead:
        searched = relation == "REFERS_TO" and f" {name} " in asked
        return Lead(share * (_IN_THE_QUERY if searched else 1), "name", Spoke(relation, Node("Entity", name)))

    matched, subjects = as_phrase(passage or ""), list(map(name_key, document.subjects))
    nearness = {
        name: 1.0 if passage is None or f" {name} " in matched else _ELSEWHERE
        for name in map(name_key, document.names)
        if name not in subjects
    }
    guesses = {name_key(name) for name in document.names if is_a_guess(name)}
    for name in sorted(nearness, key=lambda name: -nearness[name])[:_NAMES_FOLLOWED]:
        yield lead(_TO_ITS_PAGE * nearness[name], "ABOUT", name)
        yield lead((_SHARED_GUESS if name in guesses else _SHARED_NAME) * nearness[name], "REFERS_TO", name)
    for name in subjects:
        yield lead(_TO_A_MENTION, "REFERS_TO", name)
        yield lead(_SHARED_LABEL, "ABOUT", name)
    if passage and document.key.kind == "message":
        for name in _plain_phrases(passage) - nearness.keys():
            yield lead(_TO_ITS_PAGE, "ABOUT", name)
            if passage.islower():
                yield lead(_SHARED_NAME, "REFERS_TO", name)


def _plain_phrases(message: str) -> set[str]:
    """Chat is often in lower case, so any few of its words may be a name that another document has spelt out."""
    tokens = message.split()[:_PLAIN_WORDS]
    words = [(word, is_everyday(token.strip(".,:;!?"))) for token in tokens for word in name_words(token)]
    return {
        " ".join(word for word, _ in run)
        for start in range(len(words))
        for run in (words[start : start + size] for size in range(1, _PLAIN_NAME_WORDS + 1))
        if not (run[-1][1] and (len(run) == 1 or run[0][1]))
    }


def _links(document: Document, passage: str | None, around: Surroundings) -> Iterator[Lead]:
    nearness = {
        target: 1.0 if passage is None or target.rpartition("/")[2] in passage else _ELSEWHERE
        for target in document.links
    }
    for target in sorted(nearness, key=lambda target: -nearness[target])[:_LINKS_FOLLOWED]:
        share, link = nearness[target], Node("Link", target)
        yield Lead(_TO_ITS_PAGE * share, "link", keys=tuple(around.named_by(target)), through=target)
        yield Lead(_TO_ITS_PAGE * share, "link", Spoke("LOCATED_AT", link))
        yield Lead(_SHARED_LABEL * share, "link", Spoke("LINKS_TO", link))
    for spoke in links_to(document):
        yield Lead(_TO_A_MENTION, "link", spoke)
