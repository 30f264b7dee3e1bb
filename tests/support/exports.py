"""Writes exports as Slack and Telegram do."""

import json
import zipfile
from datetime import UTC, datetime

START = 1_767_261_600  # 2026-01-01 10:00 UTC
USERS = [
    {"id": "UADA", "name": "ada", "real_name": "Ada Pomar", "profile": {"display_name": "Ada"}},
    {"id": "UBO", "name": "bo", "profile": {"display_name": "", "real_name": "Богдан Сад"}},
    {"id": "UCY", "name": "cy", "deleted": True, "profile": {}},
    {"id": "UBOT", "name": "weather", "is_bot": True, "profile": {"real_name": "Weather"}},
]


def ts(second):
    return f"{START + second}.000100"


def said(second, text, user="UADA", **more):
    return {"type": "message", "user": user, "text": text, "ts": ts(second), **more}


def slack_files(days, users=USERS, board=("UADA", "UBO"), **lists):
    """`days` has each folder's messages."""
    files = {
        "users.json": users,
        "channels.json": [
            {"id": "CGEN", "name": "general", "created": START - 99, "members": ["UADA"]},
            {"id": "CUK", "name": "врожай-й", "created": START - 99, "members": []},
        ],
        "groups.json": [{"id": "GBOARD", "name": "board", "members": list(board)}],
        "dms.json": [{"id": "DAB", "members": ["UADA", "UCY"]}],
        "mpims.json": [{"id": "GTRIO", "name": "mpdm-ada--bo--cy-1", "members": ["UADA", "UBO", "UCY"]}],
        "integration_logs.json": [],
    }
    files |= {f"{name}.json": value for name, value in lists.items()}
    return files | {f"{folder}/2026-01-01.json": messages for folder, messages in days.items()}


def posted(number, text, person=(1, "Ada"), **more):
    moment = START + 60 * number
    local = datetime.fromtimestamp(moment + 7200, UTC).replace(tzinfo=None).isoformat()
    role = "actor" if "action" in more else "from"
    record = {"id": number, "type": "service" if "action" in more else "message", "date": local}
    return record | {
        "date_unixtime": str(moment),
        role: person[1],
        f"{role}_id": f"user{person[0]}",
        "text": text,
        **more,
    }


def chat(chat_id, kind, *messages, name="Orchard"):
    return {"name": name, "type": kind, "id": chat_id, "messages": list(messages)}


def as_bytes(content):
    return content if isinstance(content, bytes) else json.dumps(content, ensure_ascii=False, indent=1).encode()


def write_folder(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(as_bytes(content))
    return folder


class _Unflagged(zipfile.ZipInfo):
    """Slack writes names in UTF-8 and does not set the flag that says so."""

    def _encodeFilenameFlags(self):
        return self.filename.encode(), self.flag_bits


def write_zip(path, files):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(_Unflagged(name), as_bytes(content), zipfile.ZIP_DEFLATED)
    return path
