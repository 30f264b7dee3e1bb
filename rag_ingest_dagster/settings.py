"""Every setting. Read once, at an entry point, from `RAG_*` variables and `.env`; docs/settings.md explains each."""

import os
import re
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic_settings import BaseSettings, DotEnvSettingsSource, NoDecode, SettingsConfigDict, SettingsError

from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.visibility import clean_visibility

MIB = 1024 * 1024
_WHISPER = "openai/whisper-large-v3-turbo"
_ENCRYPTED_OR_LOCAL = r"(https://[\w.:\[\]-]+|http://(localhost|127(\.\d+){3}|\[::1\])(:\d+)?)(/[\w.~%/:@-]*)?"

TELEMETRY_OFF = {
    "DO_NOT_TRACK": "1",
    "SCARF_NO_ANALYTICS": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "ORT_DISABLE_TELEMETRY": "1",
}


def _split(value: Any) -> Any:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def _plain_password(url: SecretStr, info: ValidationInfo) -> SecretStr:
    """Clients would take a part of such a password for the host, look it up, and show it in their errors."""
    for each in re.split(r",\s*(?=\w+://)", url.get_secret_value()):
        user, colon, password = each.split("://", 1)[-1].rpartition("@")[0].partition(":")
        if colon and not user.startswith("/") and ("@" in user or re.search("[@/?#,]", password)):
            if info.field_name == "nats_url":
                raise ValueError("put a password with @ / ? # or a comma in RAG_NATS_PASSWORD")
            raise ValueError("percent-encode any @ / ? # or comma in its user and password, as in %40 for @")
    return url


Url = Annotated[SecretStr, AfterValidator(_plain_password)]
Names = Annotated[list[str], NoDecode, BeforeValidator(_split)]
Folder = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]
Label = Annotated[str | None, AfterValidator(lambda label: clean_visibility(label or "") or None)]
Port = Annotated[int, Field(ge=0, le=65535)]


def _user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rag-ingest"


class Settings(BaseSettings):
    """URLs are secrets too, since they may carry a password."""

    model_config = SettingsConfigDict(
        env_prefix="RAG_",
        env_file=".env",
        env_file_encoding="utf-8-sig",
        extra="ignore",
        env_ignore_empty=True,
        frozen=True,
        validate_default=True,
    )

    home: Folder = Path(".rag")
    cache_dir: Folder = Field(default_factory=_user_cache)
    plugin: str | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_to: Literal["file", "stderr"] = "file"

    nats_url: Url | None = None
    nats_streams: Names = []
    nats_subjects: Names = []
    nats_durable: str = Field("rag-ingest-worker", pattern=r"^[\w-]+$")
    nats_domain: str | None = Field(None, pattern=r"^[^\s.*>]+$")
    nats_start: str = "beginning"
    nats_user: str | None = None
    nats_password: SecretStr | None = None
    nats_token: SecretStr | None = None
    nats_credentials: Path | None = None
    nats_tls_ca: Path | None = None
    nats_tls_cert: Path | None = None
    nats_tls_key: Path | None = None

    bucket_url: str | None = None
    bucket_visibility: Label = None
    bucket_scan_seconds: PositiveFloat | None = None
    disks: dict[str, str] = {}
    lake_url: str | None = None
    s3_endpoint: str | None = None
    s3_region: str = "us-east-1"
    s3_access_key: SecretStr | None = None
    s3_secret_key: SecretStr | None = None

    unknown_channels: Literal["auto", "open", "private"] | None = None

    ledger_url: Url | None = None

    milvus_uri: Url | None = None
    milvus_token: SecretStr | None = None
    milvus_database: str | None = None
    milvus_alias: str = Field("rag_chunks", pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,199}$")

    neo4j_uri: Url | None = None
    neo4j_user: str = "neo4j"
    neo4j_password: SecretStr | None = None
    neo4j_database: str | None = None

    embed_model: str = "ibm-granite/granite-embedding-107m-multilingual"
    embed_backend: Literal["auto", "onnx", "sentence-transformers", "cuda", "openai"] = "auto"
    embed_threads: PositiveInt | None = None
    embed_url: Url | None = None
    embed_api_key: SecretStr | None = None
    embed_key_header: str | None = Field(None, pattern=r"^[A-Za-z0-9_-]+$")
    embed_batch_size: PositiveInt | None = None
    embed_tokenizer: str | None = None
    embed_concurrency: PositiveInt = 4
    chunk_tokens: int = Field(256, ge=16, le=8192)

    rerank_model: str = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"
    rerank_url: Url | None = None
    rerank_api_key: SecretStr | None = None
    rerank_non_public: bool = False

    content_types: Names = []
    ocr_languages: Names = ["eng", "ukr", "spa"]
    ocr_pictures: bool = False
    speech_model: str = _WHISPER
    speech_url: Url | None = None
    speech_api_key: SecretStr | None = None
    speech_non_public: bool = False
    speech_local_model: str = _WHISPER
    profile_collections: Names = ["books"]
    profile_url: Url | None = None
    profile_model: str | None = None
    profile_api_key: SecretStr | None = None
    profile_non_public: bool = False
    profile_sample_chars: PositiveInt = 12_000
    profile_timeout_seconds: PositiveFloat = 180

    chat_url: Url | None = None
    chat_model: str | None = None
    chat_api_key: SecretStr | None = None
    chat_non_public: bool = False
    chat_sample_chars: PositiveInt = 16_000
    chat_timeout_seconds: PositiveFloat = 90

    search_dense_weight: float = Field(0.6, ge=0, le=1)
    search_chunks_per_document: PositiveInt = 3
    rerank_candidates: int = Field(30, ge=1, le=1000)

    max_event_bytes: PositiveInt = 8 * MIB
    max_event_depth: int = Field(64, ge=4, le=500)
    max_id_bytes: int = Field(512, ge=1, le=1024)
    max_tags: int = Field(256, ge=1, le=1024)
    max_file_bytes: PositiveInt = 100 * MIB
    max_unpacked_bytes: PositiveInt = 1024 * MIB
    max_archive_files: PositiveInt = 5000
    max_pages: PositiveInt = 5000
    max_recording_seconds: PositiveFloat = 4 * 3600
    max_extract_memory_bytes: PositiveInt = 2048 * MIB
    max_extract_stall_seconds: PositiveFloat = 600
    max_query_bytes: PositiveInt = 8192
    max_top_k: int = Field(200, ge=1, le=1000)

    partition_events: PositiveInt = 20_000
    partition_files: PositiveInt = 1000
    lease_seconds: PositiveFloat = 30
    live: bool = True
    live_workers: PositiveInt = 1

    reindex_cron: str = "0 3 * * 0"
    audit_cron: str = "0 2 * * *"
    housekeeping_cron: str = "0 1 * * *"
    backup_url: str | None = None
    backup_cron: str = "0 4 * * *"
    schedule_timezone: str = "UTC"
    gate_max_drop: float = Field(0.02, ge=0, le=1)
    history_days: float = Field(14, ge=0)
    cache_days: float = Field(30, ge=0)
    keep_deleted_days: Annotated[float, Field(ge=0, le=36_500)] | Literal["off"] = 30
    alert_webhook: SecretStr | None = None
    alert_backlog_seconds: PositiveFloat = 900
    alert_backup_seconds: PositiveFloat = 172_800
    alert_consumer_lag: PositiveInt = 10_000
    alert_disk_bytes: PositiveInt = 1024 * MIB
    proof_seconds: float = Field(60, ge=1)
    proof_chunks: int = Field(200, ge=20, le=2000)

    api_host: str = "127.0.0.1"
    api_port: Port | None = None
    api_workers: int | None = Field(None, ge=1, le=64)
    api_team_requests: int = Field(8, ge=1, le=256)
    api_team_queue: int = Field(256, ge=0)
    api_wait_seconds: PositiveFloat = 20
    api_body_seconds: PositiveFloat = 30
    api_body_bytes: int = Field(256 * MIB, ge=MIB)
    mcp_origins: Names = []
    public_url: str | None = None
    oidc_issuer: str | None = None
    oidc_client_id: str | None = None
    oidc_client_secret: SecretStr | None = None
    oidc_audience: str | None = None
    oidc_admins: Names = []
    session_hours: float = Field(12, gt=0, le=8760)
    dagster_port: Port | None = None
    dagster_url: str | None = None
    dagster_home: Path | None = None

    @property
    def log_file(self) -> Path | None:
        return self.home / "logs" / "rag-ingest.jsonl" if self.log_to == "file" else None

    @field_validator("log_level", "log_to", "embed_backend", "keep_deleted_days", mode="before")
    @classmethod
    def _any_case(cls, value: object) -> object:
        return value.strip().lower() if isinstance(value, str) else value

    @field_validator("public_url", "oidc_issuer")
    @classmethod
    def _encrypted(cls, url: str | None) -> str | None:
        """Keys, codes and cookies travel to these two."""
        if url and not re.fullmatch(_ENCRYPTED_OR_LOCAL, url):
            raise ValueError("must be an https:// address with no query; http:// only for localhost")
        return url

    @field_validator("oidc_admins")
    @classmethod
    def _addresses(cls, addresses: list[str]) -> list[str]:
        if not all(re.fullmatch(r"[^@\s*]+@[^@\s]+", each) for each in addresses):
            raise ValueError("must be whole e-mail addresses, with commas between them")
        return [each.lower() for each in addresses]

    @field_validator("reindex_cron", "audit_cron", "housekeeping_cron", "backup_cron")
    @classmethod
    def _cron(cls, value: str) -> str:
        """Only the shape; Dagster checks the fields when it loads the schedules."""
        value = value.strip().lower()
        if value != "off" and not value.startswith("@") and len(value.split()) != 5:
            raise ValueError("must be a cron expression of five fields, or off")
        return value

    @field_validator("schedule_timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, OSError) as error:
            raise ValueError("not a time zone such as Europe/Kyiv") from error
        return name


def revealed(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None


def misspelt_settings() -> dict[str, str]:
    """Each unknown variable that is close to a setting, with that setting. Others may be a plugin's own."""
    known = [f"RAG_{name.upper()}" for name in Settings.model_fields]
    given = {name.upper() for name in (*os.environ, *DotEnvSettingsSource(Settings).env_vars)}
    unknown = sorted(name for name in given.difference(known) if name.startswith("RAG_"))
    return {name: near[0] for name in unknown if (near := get_close_matches(name, known, 1, cutoff=0.85))}


def load_settings(**overrides: Any) -> Settings:
    # Libraries read these switches as they are imported, in this process and in its children.
    os.environ.update(TELEMETRY_OFF)
    try:
        return Settings(**overrides)
    except ValidationError as error:
        # The values are left out: one may be a password.
        problems = [f"RAG_{str(problem['loc'][0]).upper()}: {problem['msg']}" for problem in error.errors()]
        raise SetupError("; ".join(problems)) from None
    except SettingsError as error:
        named = re.sub(r'.*field "(\w+)".*', lambda found: f"RAG_{found[1].upper()}", str(error))
        raise SetupError(f"{named}: the value must be JSON") from None
