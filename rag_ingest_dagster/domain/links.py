"""The one spelling under which a link and the document that it names meet."""

import posixpath
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

MAX_LINK_CHARACTERS = 1000

_TRACKING = ("utm_", "fbclid", "gclid")
_PAGE_ENDINGS = ("", ".md", ".html")


def web_address(url: str) -> str | None:
    """Without what does not change the page: http or https, a login, `www.`, a fragment, tracking, a last slash."""
    try:
        parts = urlsplit(url.strip())
    except ValueError:
        return None
    if not parts.netloc:
        return None
    scheme = "https" if parts.scheme in ("", "http") else parts.scheme
    host = parts.netloc.rpartition("@")[2].lower().removeprefix("www.")
    kept = sorted(pair for pair in parse_qsl(parts.query, keep_blank_values=True) if not pair[0].startswith(_TRACKING))
    # A route of a one-page application is the page.
    route = f"#{parts.fragment}" if parts.fragment.startswith(("/", "!")) else ""
    address = f"{scheme}://{host}{decoded(parts.path).rstrip('/')}{'?' if kept else ''}{urlencode(kept)}{route}"
    return address if len(address) <= MAX_LINK_CHARACTERS else None


def decoded(path: str) -> str:
    return unquote(path).replace("\0", "")


def is_web_address(target: str) -> bool:
    return "://" in target


def path_spellings(path: str) -> list[str]:
    """A page written as `setup.md` is often linked to as `setup.html` or `setup`."""
    stem, ending = posixpath.splitext(path)
    stem = stem if ending in _PAGE_ENDINGS else path
    return list(dict.fromkeys([path, *(stem + each for each in _PAGE_ENDINGS)]))
