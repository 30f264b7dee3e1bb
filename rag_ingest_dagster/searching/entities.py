"""Looking around by name: which names there are, who speaks of one, and what is named with it."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import islice

from rag_ingest_dagster.domain.documents import Document
from rag_ingest_dagster.domain.graph import Node, Spoke
from rag_ingest_dagster.domain.names import MAX_NAME_CHARACTERS, name_key
from rag_ingest_dagster.domain.visibility import CONFIDENTIAL
from rag_ingest_dagster.searching.surroundings import Surroundings
from rag_ingest_dagster.text.entities import is_a_guess
from rag_ingest_dagster.text.profiles.declension import nominative

COUNTED_IN_A_LIST = 100
COUNTED = 1000
# The graph knows no members of channels, so some of the names that it proposes may be hidden.
_PROPOSED = 500


@dataclass(frozen=True)
class Entity:
    key: str
    about: list[Document]
    referring: list[Document]
    """Newest first, and without those that are about it."""
    more: bool
    """Whether counting stopped at its limit."""
    written: list[Document] = field(default_factory=list)
    """By the user whose name it is, newest first."""

    @property
    def documents(self) -> list[Document]:
        return [*self.about, *self.referring]

    @property
    def name(self) -> str:
        mentions = [name for each in self.documents for name in _names(each) if name_key(name) == self.key]
        signed = (each.author_name for each in self.written if each.author_name and each.visibility != CONFIDENTIAL)
        return _usual(mentions or [next(signed, self.key)])

    def companions(self, limit: int) -> list[tuple[str, int]]:
        """The other names in its documents, and in how many of them each is."""
        spellings = defaultdict(list)
        for document in self.documents:
            for key, name in {name_key(name): name for name in _names(document)}.items():
                spellings[key].append(name)
        others = [key for key, names in spellings.items() if key != self.key and _is_sure(names[0], len(names))]
        ranked = sorted(others, key=lambda key: (-len(spellings[key]), key))
        return [(_usual(spellings[key]), len(spellings[key])) for key in ranked[:limit]]


def entity(around: Surroundings, name: str) -> Entity | None:
    """None for a name that no readable document has, whether or not another does."""
    key = name_key(name[: 2 * MAX_NAME_CHARACTERS])
    found, user_id = _entity(around, key, COUNTED), key and around.authors([key]).get(key)
    if not (user_id and (written := _having(around, Spoke("AUTHORED", Node("User", user_id)), COUNTED))):
        return found
    return replace(found or Entity(key, [], [], False), written=written)


def entities(around: Surroundings, part: str, limit: int) -> list[Entity]:
    """Those with that part in their name: the very name first, and then the commonest."""
    wanted = name_key(part[: 2 * MAX_NAME_CHARACTERS])
    if part.strip() and not wanted:
        return []
    keys = dict.fromkeys([wanted, *around.graph.entities(around.team_id, wanted, around.visibilities, _PROPOSED)])
    known = filter(None, (_entity(around, key, COUNTED_IN_A_LIST) for key in keys))
    found = islice((each for each in known if wanted or _is_sure(each.name, len(each.documents))), limit)
    return sorted(found, key=lambda each: (each.key != wanted, -len(each.documents), each.key))


def _is_sure(name: str, documents: int) -> bool:
    return documents > 1 or not is_a_guess(name)


def _having(around: Surroundings, spoke: Spoke, most: int) -> list[Document]:
    found = around.having(spoke, around.graph.some_with(around.team_id, spoke, around.visibilities, most))
    return sorted(found, key=lambda each: (-each.sent_at, each.key))


def _entity(around: Surroundings, key: str, most: int) -> Entity | None:
    about = _having(around, Spoke("ABOUT", Node("Entity", key)), most)
    referring = _having(around, Spoke("REFERS_TO", Node("Entity", key)), most)
    subjects = {each.key for each in about}
    others = [each for each in referring if each.key not in subjects]
    return Entity(key, about, others, most in (len(about), len(referring))) if about or referring else None


def _names(document: Document) -> tuple[str, ...]:
    return *document.subjects, *document.names


def _usual(spellings: Iterable[str]) -> str:
    """The commonest with a capital, in the nominative if some document has that."""
    counts = Counter(spellings)
    words = Counter(word for name in counts.elements() for word in name.split())
    return " ".join(
        nominative(word, words) for word in min(counts, key=lambda name: (name.islower(), -counts[name], name)).split()
    )
