"""Zipped documents: the checks that come before unpacking, safe parsing of the XML inside, and styles that inherit."""

import io
import posixpath
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from lxml import etree

from rag_ingest_dagster.text.extraction.job import Job, encrypted

Node = Any
"""An lxml element."""

RELATION = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}"

_ZIP_ENCRYPTED = 0x1
_COMPATIBILITY = "{http://schemas.openxmlformats.org/markup-compatibility/2006}"
_STRICT = re.compile(rb"http://purl\.oclc\.org/ooxml/(\w+)/")
_MAIN_TYPES = {
    rb"application/vnd\.[\w.-]*word[\w.-]*\.main\+xml": b"wordprocessingml.document",
    rb"application/vnd\.[\w.-]*(?:powerpoint|presentationml)[\w.-]*\.main\+xml": b"presentationml.presentation",
}


def parse_xml(data: bytes) -> Node:
    parser = etree.XMLParser(resolve_entities=False, no_network=True, huge_tree=True, remove_comments=True)
    return etree.fromstring(data, parser)


def open_package(path: Path, job: Job) -> zipfile.ZipFile:
    """The stated sizes can be trusted, because zipfile reads no further than they say."""
    archive = zipfile.ZipFile(path)
    job.count_unpacked(sum(member.file_size for member in archive.infolist()))
    if any(member.flag_bits & _ZIP_ENCRYPTED for member in archive.infolist()):
        raise encrypted()
    manifest = "META-INF/manifest.xml"
    if manifest in archive.NameToInfo and parse_xml(archive.read(manifest)).find(".//{*}encryption-data") is not None:
        raise encrypted()
    return archive


def office_part(archive: zipfile.ZipFile, name: str) -> Node:
    """One XML part, with Strict namespaces made ordinary and each pair of alternatives reduced to the first."""
    root = parse_xml(_STRICT.sub(rb"http://schemas.openxmlformats.org/\1/2006/", archive.read(name)))
    etree.strip_elements(root, f"{_COMPATIBILITY}Fallback", with_tail=False)
    etree.strip_tags(root, f"{_COMPATIBILITY}AlternateContent", f"{_COMPATIBILITY}Choice")
    return root


def streamed(archive: zipfile.ZipFile, part: str, *names: str) -> Iterator[Node]:
    """The elements of those names in a large part, each forgotten when the next is read."""
    tags = [f"{{*}}{name}" for name in names]
    with archive.open(part) as file:
        for _, node in etree.iterparse(file, tag=tags, resolve_entities=False, huge_tree=True):
            yield node
            node.clear()
            while node.getprevious() is not None:
                del node.getparent()[0]


def mentions(archive: zipfile.ZipFile, part: str, *words: bytes) -> bool:
    """Much cheaper than parsing the part."""
    if part not in archive.NameToInfo:
        return False
    with archive.open(part) as file:
        tail = b""
        while piece := file.read(1 << 20):
            if any(map((tail + piece).__contains__, words)):
                return True
            tail = piece[-max(map(len, words)) :]
    return False


def related_parts(archive: zipfile.ZipFile, name: str) -> dict[str, str]:
    """The parts of the package that a part refers to, by the id of each relation."""
    folder, file = posixpath.split(name)
    if (listing := posixpath.join(folder, "_rels", f"{file}.rels")) not in archive.NameToInfo:
        return {}
    targets = {
        relation.get("Id"): posixpath.normpath(posixpath.join(folder, relation.get("Target", ""))).lstrip("/")
        for relation in parse_xml(archive.read(listing)).iter("{*}Relationship")
    }
    return {relation: part for relation, part in targets.items() if part in archive.NameToInfo}


def edited_office_package(archive: zipfile.ZipFile, edit: Callable[[str, Node], None]) -> io.BytesIO:
    """A copy with `edit` applied to each XML part, and with pictures and other binary parts emptied."""
    copy = io.BytesIO()
    with zipfile.ZipFile(copy, "w") as target:
        for name in archive.NameToInfo:
            data = b""
            if name.endswith((".xml", ".rels")) and not name.startswith("customXml/"):
                root = office_part(archive, name)
                edit(name, root)
                data = etree.tostring(root, encoding="utf-8")
            if name == "[Content_Types].xml":
                # Templates, shows and files with macros differ from plain documents only in this label.
                for pattern, kind in _MAIN_TYPES.items():
                    data = re.sub(pattern, b"application/vnd.openxmlformats-officedocument.%b.main+xml" % kind, data)
            if data or not name.endswith(".rels"):
                target.writestr(name, data)
    copy.seek(0)
    return copy


def stated_title(archive: zipfile.ZipFile, part: str) -> str | None:
    return parse_xml(archive.read(part)).findtext(".//{*}title") if part in archive.NameToInfo else None


def inherited(styles: Mapping[str, tuple[str | None, dict[str, Any]]]) -> dict[str, dict[str, Any]]:
    """Of styles, each with its parent's name and what it sets: all that each sets, for those that set anything."""
    whole: dict[str | None, dict[str, Any]] = {}
    for name in styles:
        line: list[str] = []
        parent: str | None = name
        while parent is not None and parent in styles and parent not in whole:
            whole[parent] = {}
            line.append(parent)
            parent = styles[parent][0]
        for each in reversed(line):
            whole[each] = whole.get(styles[each][0], {}) | styles[each][1]
    return {name: settings for name, settings in whole.items() if name and settings}
