"""What a document's links name: web addresses, and the ids or paths of other documents."""

import html
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import urljoin

from rag_ingest_dagster.domain.links import MAX_LINK_CHARACTERS, decoded, web_address
from rag_ingest_dagster.domain.text import Extraction

MAX_LINKS = 64

_LINK = re.compile(
    r"""
      `[^`\n]{1,500}+`                                                    # inline code
    | !\[[^\[\]]{0,500}+\]\([^()]{0,1000}+\)                              # an image
    | \]\(\s{0,9}+(?:<(?P<angled>[^<>\n]{1,1000}+)>|(?P<inline>(?>[^()\s]|\([^()\s]{0,200}+\)){1,1000}+))
    | ^\ {0,3}\[(?!\^)[^\[\]\n]{1,200}+\]:[ \t]++<?(?P<defined>[^\s<>]++)>?(?=[ \t]*+(?:["'(]|\r?$))
    | \[\[(?P<wiki>[^\[\]|\n]{1,200}+)(?:\|[^\[\]]{0,200}+)?\]\]
    | <[aA]\s[^<>]{0,500}?(?i:href)\s*+=\s*+(?P<html>"[^"<>]*+"|'[^'<>]*+'|[^\s<>]++)
    | (?P<bare>(?:https?://|\bwww\.)(?>[^\s<>()\[\]"«»|`]|\([^\s()]{0,200}+\))++)
    """,
    re.VERBOSE | re.MULTILINE,
)
_MAY_HAVE_A_LINK = re.compile(r"[\[<]|://|www\.")
_NOT_A_DOCUMENT = re.compile(r"(?:mailto|tel|sms|javascript|data):", re.IGNORECASE)


def links_in(text: Extraction, path: str | None, url: str | None) -> tuple[str, ...]:
    """The first few. A relative link may mean a web page beside `url`, a file beside `path`, or just an id."""
    targets: dict[str, None] = {}
    own = (path, url and web_address(url))
    for link in _written(text):
        targets |= dict.fromkeys(each for each in _meanings(link.strip(), path, url) if each and each not in own)
        if len(targets) >= MAX_LINKS:
            break
    return tuple(targets)[:MAX_LINKS]


def _written(text: Extraction) -> Iterator[str]:
    yield from text.links
    for block in text.blocks:
        if block.kind != "code" and _MAY_HAVE_A_LINK.search(block.text):
            for found in _LINK.finditer(block.text):
                if found.lastgroup == "bare":
                    yield found["bare"].rstrip(".,;:!?'*_…")
                elif found.lastgroup == "html":
                    yield html.unescape(found["html"].strip("\"'"))
                elif found.lastgroup:
                    yield found[found.lastgroup]


def _meanings(link: str, path: str | None, url: str | None) -> Iterator[str | None]:
    if len(link) > MAX_LINK_CHARACTERS or _NOT_A_DOCUMENT.match(link):
        return
    if link.startswith("www."):
        link = f"//{link}"
    if link.startswith("//") or "://" in link.partition("?")[0]:
        yield web_address(link)
        return
    if not (name := decoded(re.split(r"[#?]", link)[0])):
        return
    if url:
        with suppress(ValueError):
            yield web_address(urljoin(url, link))
    beside = posixpath.normpath(posixpath.join(posixpath.dirname(path or ""), name)).lstrip("/")
    yield None if beside in (".", "..") else beside
    # With no dot and no slash it is as likely an id as a file of the same folder.
    if "." not in name and "/" not in name:
        yield name
