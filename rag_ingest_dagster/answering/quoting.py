"""An answer that no model writes: the best passages and replies, word for word."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from rag_ingest_dagster.answering.citations import Citations, without_marks
from rag_ingest_dagster.answering.wording import line, place
from rag_ingest_dagster.searching.exchanges import Exchange, best_change, seeks
from rag_ingest_dagster.searching.matches import Match

_MOST_QUOTES = 3
_MOST_REPLIES = 6
_MOST_MESSAGES = 50
_SHARE_OF_THE_BEST = 0.8


def best_quotes(exchanges: Sequence[Exchange]) -> list[Match]:
    """The best that has an answer, those nearly as good, and before them whatever takes it back."""
    sure = [each for each in exchanges if each.is_sure]
    answered = [each for each in sure if each.answers]
    if not answered or answered[0].likeness < _SHARE_OF_THE_BEST * sure[0].likeness:
        return []
    best = answered[0]
    led_to = [each for each in exchanges if each.match.path and each.match.message_id is None]
    alike = [each for each in answered if each.likeness >= _SHARE_OF_THE_BEST * best.likeness]
    chosen = {each.match.source_ref: each for each in [*best_change(exchanges, best.match), *alike, *led_to]}
    return [quote_of(each) for each in list(chosen.values())[:_MOST_QUOTES]]


def quote_of(exchange: Exchange) -> Match:
    """Its answer, with the question before it. Of several possible answers none is chosen: the question is cited."""
    lead = exchange.match
    if lead.message_id is None or not exchange.answers:
        return replace(lead, before=(), after=())
    answers = [each for each, _ in exchange.answers[:_MOST_REPLIES]]
    wanted = {each.source_id for each in (*answers, exchange.question or lead)}
    lines = [*lead.before, lead, *lead.after]
    # In a thread, "nine days" means nothing without the question just before it.
    kept = [
        replace(each, before=(), after=())
        for each, following in zip(lines, [*lines[1:], lead], strict=True)
        if each.source_id in wanted or (each.thread_id and seeks(each) and following.source_id in wanted)
    ]
    at = [each.source_id for each in kept].index(
        (lead if lead is exchange.question and answers[1:] else answers[0]).source_id
    )
    return replace(kept[at], score=lead.score, before=tuple(kept[:at]), after=tuple(kept[at + 1 :]))


def quoted(quotes: Sequence[Match], citations: Citations, sentences: Mapping[str, str]) -> str:
    blocks = []
    for quote in quotes:
        source = place(quote) + (f", {sentences['generated']}" if quote.artifact else "")
        text = without_marks("\n".join([*map(line, (*quote.before, quote, *quote.after)), f"— {source}"]))
        blocks.append(f"{text} [{citations.number(quote)}]")
    return "\n\n".join(blocks)


def quoted_stretch(messages: Sequence[Match], citations: Citations, sentences: Mapping[str, str]) -> str:
    lines = [f"{without_marks(line(each))} [{citations.number(each)}]" for each in messages[:_MOST_MESSAGES]]
    rest = len(messages) - len(lines)
    return "\n".join([*lines, *([sentences["more"].format(rest)] if rest else [])])
