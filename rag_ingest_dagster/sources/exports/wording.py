"""How the parts of a message become one plain text, whichever product wrote it."""

_STRUCK = "\ufdd0"
"""Among the characters that Unicode reserves for a program's internal use."""


def lines(*parts: str) -> str:
    return "\n".join(part.strip("\n") for part in parts if part.strip())


def labelled_link(label: str, address: str) -> str:
    """The address stays in the text, so that it can be searched for and the graph can follow it."""
    if not label.strip() or address.partition("://")[2].rstrip("/") == label.split("://")[-1].rstrip("/"):
        return address
    return label if address.removeprefix("mailto:").removeprefix("tel:") in (label, "") else f"{label} ({address})"


def struck(words: str) -> str:
    """Stands for words that are struck out, until `without_struck` closes the gap."""
    return words.replace(words.strip(), _STRUCK, 1) if words.strip() else words


def without_struck(text: str) -> str:
    if _STRUCK not in text:
        return text
    return "\n".join(closed for line in text.split("\n") if (closed := _closed(line)) or _STRUCK not in line)


def _closed(line: str) -> str:
    """What stood on both sides of struck words is one space apart, unless both touched them."""
    if _STRUCK not in line:
        return line
    pieces, is_apart = list[str](), False
    for piece in line.split(_STRUCK):
        is_apart |= piece[:1].isspace()
        if words := piece.strip():
            pieces.append(f" {words}" if pieces and is_apart and piece[0] not in ".,;:!?)" else words)
            is_apart = piece[-1].isspace()
    return "".join(pieces)
