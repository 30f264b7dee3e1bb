"""Writes Outlook's .msg files, and the compound file that holds them."""

import struct

_END, _FREE, _FAT = 0xFFFFFFFE, 0xFFFFFFFF, 0xFFFFFFFD
_SECTOR, _MINI_SECTOR, _MINI_CUTOFF = 512, 64, 4096


class Ansi(bytes):
    """A string property in an 8-bit code page."""


def msg_bytes(properties: dict, recipients=(), attachments=()) -> bytes:
    """Properties are by id. An int below 2**32 is an integer, and a larger one a time."""
    return compound_file(message_storage(properties, recipients, attachments, header=32))


def message_storage(properties: dict, recipients=(), attachments=(), header=24) -> dict:
    """Also the value of an attachment's data, for an attached message."""
    storage = _storage(properties, header)
    for prefix, parts in (("recip", recipients), ("attach", attachments)):
        storage |= {f"__{prefix}_version1.0_#{index:08X}": _storage(part, 8) for index, part in enumerate(parts)}
    return storage


def _storage(properties, header):
    table, storage = bytes(header), {}
    for name, value in properties.items():
        if isinstance(value, int):
            table += struct.pack("<HHIQ", 0x0003 if value < 2**32 else 0x0040, name, 6, value)
            continue
        kind = {str: 0x001F, Ansi: 0x001E, bytes: 0x0102, dict: 0x000D}[type(value)]
        content = value.encode("utf-16-le") if isinstance(value, str) else value
        storage[f"__substg1.0_{name:04X}{kind:04X}"] = content
        table += struct.pack("<HHIQ", kind, name, 6, len(content))
    return storage | {"__properties_version1.0": table}


def compound_file(root: dict) -> bytes:
    """A dict is a storage, and bytes are a stream."""
    body, fat, mini_body, mini_fat, entries = bytearray(), [], bytearray(), [], []

    def chain(data, space=body, table=fat, size=_SECTOR):
        first, count = len(table), -(-len(data) // size)
        space.extend(bytes(data).ljust(count * size, b"\0"))
        table.extend([*range(first + 1, first + count), _END] if count else [])
        return first if count else _END

    def enter(name, content, kind):
        entry = {"name": name, "kind": kind, "right": _FREE, "child": _FREE, "start": 0, "size": 0}
        entries.append(entry)
        if isinstance(content, bytes):
            where = (mini_body, mini_fat, _MINI_SECTOR) if len(content) < _MINI_CUTOFF else ()
            entry.update(start=chain(content, *where), size=len(content))
            return entry
        previous, link = entry, "child"
        for child in sorted(content, key=lambda child: (len(child), child.upper())):
            previous[link] = len(entries)
            previous, link = enter(child, content[child], 2 if isinstance(content[child], bytes) else 1), "right"
        return entry

    def packed(table):
        return struct.pack(f"<{len(table)}I", *table) + b"\xff" * (-4 * len(table) % _SECTOR)

    enter("Root Entry", root, 5).update(start=chain(mini_body), size=len(mini_body))
    directory = b"".join(
        struct.pack(
            "<64sHBBIII36xIQ",
            *(each["name"].encode("utf-16-le"), 2 * len(each["name"]) + 2, each["kind"], 1),
            *(_FREE, each["right"], each["child"], each["start"], each["size"]),
        )
        for each in entries
    )
    directory_start, mini_fat_start = chain(directory), chain(packed(mini_fat))
    fat_sectors = list(range(len(fat), len(fat) + len(fat) // 127 + 1))
    header = struct.pack("<8s16x5H6x", bytes.fromhex("d0cf11e0a1b11ae1"), 0x3E, 3, 0xFFFE, 9, 6)
    header += struct.pack("<5I", 0, len(fat_sectors), directory_start, 0, _MINI_CUTOFF)
    header += struct.pack("<4I", mini_fat_start, len(packed(mini_fat)) // _SECTOR, _END, 0)
    header += packed(fat_sectors)[: _SECTOR - len(header)]
    return header + body + packed(fat + [_FAT] * len(fat_sectors))
