"""Decides which documents get generated profiles, and keeps those in the lake by content."""

import logging
from dataclasses import astuple

from rag_ingest_dagster.domain.documents import Document
from rag_ingest_dagster.domain.ids import fingerprint
from rag_ingest_dagster.domain.text import Block, Extraction
from rag_ingest_dagster.domain.visibility import PUBLIC
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.settings import Settings
from rag_ingest_dagster.stores.lake import Lake, profile_path
from rag_ingest_dagster.text.profiles.profile import Profile, ProfileError

_NAMES = "names-"
_BOOK_CLUB = "book-club-"
_WITHHELD = "withheld"


def recipes_for(document: Document, settings: Settings) -> tuple[str, ...]:
    group = document.media.collection if document.media else document.source_type
    wanted = {name.casefold() for name in settings.profile_collections}
    if document.key.kind == "message" or not document.content or not wanted & {"*", (group or "").casefold()}:
        return ()
    from rag_ingest_dagster.text.profiles import book_club, names

    recipes = [f"{_NAMES}{names.VERSION}"]
    if settings.profile_url:
        recipe = fingerprint(book_club.VERSION, settings.profile_model, settings.profile_sample_chars)[:16]
        allowed = document.visibility == PUBLIC or settings.profile_non_public
        recipes.append(_BOOK_CLUB + recipe if allowed else _WITHHELD)
    return tuple(recipes)


def build_profiles(
    lake: Lake, settings: Settings, document: Document, text: Extraction, *, bypass_cache: bool
) -> tuple[list[Profile], str | None]:
    """Also gives a note for the document, where a profile is missing."""
    profiles, note = [], None
    for recipe in document.profiles:
        if recipe == _WITHHELD:
            note = "no book club profile: the text is not public (RAG_PROFILE_NON_PUBLIC)"
            continue
        try:
            profiles += _cached(lake, settings, document, text, recipe, bypass_cache)
        except ProfileError as error:
            note = f"no book club profile: {error}"
            log("profile_failed", logging.WARNING, document=document.key.id, reason=str(error))
    return profiles, note


def _cached(
    lake: Lake, settings: Settings, document: Document, text: Extraction, recipe: str, bypass: bool
) -> list[Profile]:
    from rag_ingest_dagster.text.profiles.book_club import book_club_profile
    from rag_ingest_dagster.text.profiles.names import name_profile

    assert document.content
    path = profile_path(document.content, recipe)
    if not bypass and (stored := lake.get(path)) is not None:
        return [Profile(artifact, tuple(Block(*block) for block in blocks)) for artifact, blocks in stored]
    # Only the text's own title is given: the cache is shared by all that have this text, in any team.
    made = name_profile(text) if recipe.startswith(_NAMES) else book_club_profile(text, text.title, settings)
    profiles = [made] if made else []
    lake.put(path, [astuple(profile) for profile in profiles])
    return profiles
