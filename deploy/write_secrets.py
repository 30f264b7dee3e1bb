"""Gives .env the secrets that docker-compose.yml needs. One that is there is never changed.

No name begins with RAG_, since `rag-ingest dev` reads the same file and must stay on its embedded parts.
"""

import os
import re
import secrets
import sys
from pathlib import Path

PASSWORDS = [f"{server}_PASSWORD" for server in ("POSTGRES", "MINIO", "MILVUS", "NEO4J", "NATS", "REDIS")]
# They go into URLs unescaped, NATS reads one that begins with a digit as a number, and MinIO takes 40 characters.
_USABLE = re.compile(r"[A-Za-z][A-Za-z0-9_-]{11,39}")
_ASSIGNMENT = re.compile(r"""^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*(["']?)(.*?)\2(?:[ \t]+#.*)?[ \t]*$""", re.M)
_DOCKER_SOCKET = Path("/var/run/docker.sock")
_FIRST_SETTINGS = """\
# RAG_* settings for the containers. They override services.env, and `make up` applies them.

# Who may read the files that the scan finds. Think again before you point RAG_BUCKET_URL at another bucket.
RAG_BUCKET_VISIBILITY=public
"""


def _docker_group() -> int:
    """Docker Desktop shows containers a socket of root's, whoever owns the one outside."""
    return _DOCKER_SOCKET.stat().st_gid if sys.platform == "linux" and _DOCKER_SOCKET.exists() else 0


def _append_privately(file: Path, text: str) -> None:
    with os.fdopen(os.open(file, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "w") as output:
        file.chmod(0o600)
        output.write(text)


def main() -> None:
    deploy = Path(__file__).resolve().parent
    file = deploy.parent / ".env"
    text = file.read_text(encoding="utf-8-sig") if file.exists() else ""
    known = {name: value for name, _, value in _ASSIGNMENT.findall(text) if value}
    if unusable := [name for name in PASSWORDS if name in known and not _USABLE.fullmatch(known[name])]:
        sys.exit(f"{', '.join(unusable)} in .env must be 12 to 40 letters, digits, - or _, and begin with a letter.")
    wanted = {name: f"s{secrets.token_hex(16)}" for name in PASSWORDS} | {"DOCKER_GID": str(_docker_group())}
    added = {name: value for name, value in wanted.items() if name not in known}
    # Of two lines for one name, the later counts.
    lines = "".join(f"{name}={value}\n" for name, value in added.items())
    _append_privately(file, f"\n{lines}" if text and lines else lines)
    if not (deploy / ".env").exists():
        _append_privately(deploy / ".env", _FIRST_SETTINGS)
    print(f"Wrote {', '.join(added)} to .env." if added else ".env already has its secrets.")


if __name__ == "__main__":
    main()
