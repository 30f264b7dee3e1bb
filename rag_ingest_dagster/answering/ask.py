"""From a question to its answer. Whatever goes wrong with the model, the sources are still quoted."""

import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from itertools import accumulate

from rag_ingest_dagster.answering import prompts
from rag_ingest_dagster.answering.citations import Citations
from rag_ingest_dagster.answering.quoting import best_quotes, quote_of, quoted, quoted_stretch
from rag_ingest_dagster.answering.shapes import Answer, Question
from rag_ingest_dagster.answering.sources import Sources, gather, readings
from rag_ingest_dagster.answering.wording import place, sentences_for
from rag_ingest_dagster.domain.text import storable
from rag_ingest_dagster.domain.visibility import PUBLIC
from rag_ingest_dagster.searching.asker import Asker
from rag_ingest_dagster.searching.matches import Match
from rag_ingest_dagster.searching.options import check_query
from rag_ingest_dagster.text.chat_endpoint import ChatEndpoint, ChatError

_ANSWER_TOKENS, _QUESTION_TOKENS = 1000, 200
_QUESTION_CHARACTERS = 500
_SAYS_NO = re.compile(
    r"\bno[ _]answer|(?:\bnot|n't) (?:say|know|mention|contain|provide|specif|answer|find|state)|\bno information"
    r"|\bno (?:lo |se )?(?:dice|sé|menciona|contiene|indica|hay informaci)|\bне (?:сказано|знаю|містять|вказано|згаду)"
    r"|немає (?:інформації|відповіді)",
    re.IGNORECASE,
)


class Answering:
    """Making one does the search, and raises what is wrong with the question. Its text then comes piece by piece."""

    def __init__(self, asker: Asker, asked: Question) -> None:
        self._asker, self._settings = asker, asker.services.settings
        check_query(asked.question, self._settings, "question")
        self._model = ChatEndpoint.of(self._settings, "chat") if self._settings.chat_url else None
        self._asked_at, self._sentences = asked.asked_at or datetime.now(UTC), sentences_for(asked.question)
        self._question, self._citations = asked.question, Citations()
        self._sources = self._gathered(asked)

    def answer(self) -> Answer:
        *_, answer = self.pieces(stream=False)
        assert isinstance(answer, Answer)
        return answer

    def pieces(self, *, stream: bool = True) -> Iterator[str | Answer]:
        """The text as it comes, and last the whole answer. That has other text only if the model's was of no use."""
        given, written, has_answered = self._for_the_model(), "", False
        if given:
            written, has_answered = yield from self._written(given, stream)
        if has_answered:
            rest, is_sure = self._withheld()
            parts = [written or ("" if is_sure else self._sentences["unsaid"]), rest]
        else:
            self._citations = Citations()
            parts = [(rest := self._quoted(self._sources)) or self._sentences["unsaid"]]
            is_sure = bool(rest)
        text, is_written = "\n\n".join(filter(None, parts)), has_answered and bool(written)
        if text.startswith(written) and text != written:
            yield text[len(written) :]
        warnings = list(self._asker.warnings)
        yield Answer(text, self._citations.matches, is_written or is_sure, is_written, self._sources.query, warnings)

    def _warn(self, sentence: str) -> None:
        self._asker.warnings[sentence] = None

    def _gathered(self, asked: Question) -> Sources:
        """Of the first reading of the question that finds something."""
        earlier = [storable(each.content[:_QUESTION_CHARACTERS]) for each in asked.history if each.role == "user"]
        queries = [*self._made_whole(asked), *readings(asked.question, earlier)]
        found: list[Sources] = []
        for query in dict.fromkeys(each for each in queries if len(each.encode()) <= self._settings.max_query_bytes):
            found.append(gather(self._asker, query, self._asked_at))
            if found[-1].is_sure:
                return found[-1]
        return next(filter(None, found), None) or Sources(found[0].query if found else asked.question)

    def _made_whole(self, asked: Question) -> list[str]:
        # An earlier answer may quote what is not public.
        roles = ("user", "assistant") if self._settings.chat_non_public else ("user",)
        turns = [each.model_copy(update={"content": storable(each.content)}) for each in asked.history]
        if not self._model or not (turns := [each for each in turns if each.role in roles]):
            return []
        try:
            written = self._model.complete(prompts.rewriting(asked.question, turns), max_tokens=_QUESTION_TOKENS)
        except ChatError as error:
            self._do_without_the_model(error)
            return []
        # A model may have bent the question, so the answer's prompt has it as it was asked too.
        self._question = f"{asked.question}\n(It follows up on: {turns[-1].content[:_QUESTION_CHARACTERS]})"
        whole = storable(written).rpartition("</think>")[2].strip().partition("\n")[0].strip('"“” ')
        return [whole] if 0 < len(whole) <= len(asked.question) + _QUESTION_CHARACTERS else []

    def _do_without_the_model(self, error: ChatError) -> None:
        self._model = None
        self._warn(f"The sources are quoted, since {error}.")

    def _may_leave(self, match: Match) -> bool:
        """By what its channel now is, since a row may not have been relabelled yet."""
        channel = self._asker.reach.channels([match.channel_id])[match.channel_id]
        return self._settings.chat_non_public or channel.stores(match.visibility) == PUBLIC

    def _leaving(self, matches: Iterable[Match]) -> tuple[Match, ...]:
        return tuple(filter(self._may_leave, matches))

    def _for_the_model(self) -> list[Match]:
        if not self._model:
            return []
        leads = [*(each.match for each in self._sources.exchanges), *self._sources.stretch]
        allowed = [
            replace(each, before=self._leaving(each.before), after=self._leaving(each.after))
            for each in self._leaving(leads)
        ]
        sizes = accumulate(len(prompts.passage(number, each)) for number, each in enumerate(allowed, 1))
        given = allowed[: max(sum(size <= self._settings.chat_sample_chars for size in sizes), 1)]
        if len(given) < len(allowed):
            self._warn(f"The model read the first {len(given)} of {len(allowed)} passages (RAG_CHAT_SAMPLE_CHARS).")
        return given

    def _written(self, given: list[Match], stream: bool) -> Generator[str, None, tuple[str, bool]]:
        """Gives what the model wrote, and whether that stands. It stands as nothing where the sources do not say."""
        assert self._model
        messages, written = prompts.answering(self._question, given, self._asked_at), ""
        try:
            with closing(self._model.pieces(messages, stream=stream, max_tokens=_ANSWER_TOKENS)) as pieces:
                for piece in self._citations.checked(pieces, given):
                    written += piece
                    yield piece
        except ChatError as error:
            self._do_without_the_model(error)
            return written, False
        if any(f"] {place(each)}\n" in written for each in given):
            # A very small model goes on with the prompt, whose headings then pass for citations.
            self._warn("The sources are quoted, since the model only copied them.")
            return written, False
        if self._citations.matches and written:
            return written, True
        if self._citations.found_none or _SAYS_NO.search(written):
            self._citations = Citations()
            return "", True
        self._warn("The sources are quoted, since the model's answer cited none of them.")
        return written, False

    def _withheld(self) -> tuple[str, bool]:
        """What the model was not given, quoted, and whether that answers by itself."""
        kept = [each for each in self._sources.exchanges if not self._may_leave(each.match)]
        aside = [
            replace(line, score=each.match.score)
            for each in self._sources.exchanges
            if each not in kept
            for line in (*each.match.before, *each.match.after)
            if not self._may_leave(line)
        ]
        stretch = [each for each in self._sources.stretch if not self._may_leave(each)]
        blocks = [quoted([*map(quote_of, kept), *aside], self._citations, self._sentences)]
        blocks += [quoted_stretch(stretch, self._citations, self._sentences)]
        if not any(blocks):
            return "", False
        self._warn("Passages that are not public were quoted, and not given to the model (RAG_CHAT_NON_PUBLIC).")
        answers = (each for exchange in self._sources.exchanges if exchange.is_sure for each, _ in exchange.answers)
        is_sure = not all(map(self._may_leave, answers)) or (self._sources.is_overview and bool(stretch))
        return "\n\n".join(filter(None, [self._sentences["withheld"], *blocks])), is_sure

    def _quoted(self, sources: Sources) -> str:
        if sources.is_overview:
            return quoted_stretch(sources.stretch, self._citations, self._sentences)
        return quoted(best_quotes(sources.exchanges), self._citations, self._sentences)
