"""The stock formats: what each is called, and what reads it."""

from dataclasses import dataclass

UNKNOWN = "application/octet-stream"
TEXT = "text/plain"
MARKDOWN = "text/markdown"
CSV = "text/csv"
TSV = "text/tab-separated-values"
HTML = "text/html"
XML = "application/xml"
JSON = "application/json"
EML = "message/rfc822"
RTF = "application/rtf"
PDF = "application/pdf"
DOCX = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
PPTX = "application/vnd.openxmlformats-officedocument.presentationml.presentation"
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
XLS = "application/vnd.ms-excel"
ODT = "application/vnd.oasis.opendocument.text"
ODS = "application/vnd.oasis.opendocument.spreadsheet"
ODP = "application/vnd.oasis.opendocument.presentation"
EPUB = "application/epub+zip"
DOC = "application/msword"
PPT = "application/vnd.ms-powerpoint"
MSG = "application/vnd.ms-outlook"
NOTEBOOK = "application/x-ipynb+json"
CALENDAR = "text/calendar"
VTT = "text/vtt"
SRT = "application/x-subrip"
HEIC = "image/heic"
ZIP = "application/zip"


@dataclass(frozen=True)
class Format:
    """Lists are separated by spaces."""

    reader: str
    extensions: str
    aliases: str = ""
    textual: bool = False


RECORDING = "recording"
"""The reader of what is transcribed."""

FORMATS = {
    TEXT: Format("plain", "txt text log rst", textual=True),
    MARKDOWN: Format(
        "commonmark", "md markdown mdown mdx", "text/x-markdown text/md text/x-web-markdown", textual=True
    ),
    CSV: Format("delimited", "csv", "application/csv text/x-csv text/comma-separated-values", textual=True),
    TSV: Format("delimited", "tsv tab", "text/tsv", textual=True),
    HTML: Format("html", "html htm xhtml", "application/xhtml+xml", textual=True),
    XML: Format("xml", "xml fb2 rss atom", "text/xml", textual=True),
    JSON: Format(
        "json",
        "json jsonl ndjson",
        "text/json application/x-ndjson application/jsonl application/x-jsonlines",
        textual=True,
    ),
    EML: Format("mail", "eml mht mhtml", "application/eml multipart/related", textual=True),
    MSG: Format("outlook", "msg", "application/x-msg application/msoutlook"),
    ZIP: Format("archive", "zip", "application/x-zip application/x-zip-compressed multipart/x-zip"),
    NOTEBOOK: Format("notebook", "ipynb", "application/x-ipynb application/vnd.jupyter", textual=True),
    CALENDAR: Format("calendars", "ics ical", "application/ics text/x-vcalendar", textual=True),
    VTT: Format("transcript", "vtt", "text/webvtt", textual=True),
    SRT: Format(
        "transcript", "srt", "text/srt text/x-srt text/x-subrip application/srt application/x-srt", textual=True
    ),
    DOC: Format("legacy_office", "doc dot", "application/doc application/x-msword application/vnd.ms-word"),
    PPT: Format("legacy_office", "ppt pps pot", "application/mspowerpoint application/x-mspowerpoint"),
    RTF: Format("rtf", "rtf", "text/rtf application/x-rtf text/richtext"),
    PDF: Format("pdf", "pdf", "application/x-pdf application/acrobat text/pdf"),
    DOCX: Format("docx", "docx docm dotx", "application/vnd.ms-word.document.macroenabled.12"),
    PPTX: Format("pptx", "pptx pptm ppsx potx"),
    XLSX: Format("sheets", "xlsx xlsm", "application/vnd.ms-excel.sheet.macroenabled.12"),
    XLS: Format("sheets", "xls", "application/msexcel application/x-msexcel"),
    ODS: Format("sheets", "ods"),
    ODT: Format("opendocument", "odt", "application/x-vnd.oasis.opendocument.text"),
    ODP: Format("opendocument", "odp"),
    EPUB: Format("epub", "epub", "application/epub"),
    "image/png": Format("image", "png", "image/x-png image/apng"),
    "image/jpeg": Format("image", "jpg jpeg jpe jfif", "image/jpg image/pjpeg"),
    "image/tiff": Format("image", "tif tiff", "image/tif image/x-tiff"),
    "image/bmp": Format("image", "bmp", "image/x-bmp image/x-ms-bmp"),
    "image/gif": Format("image", "gif"),
    "image/webp": Format("image", "webp"),
    HEIC: Format("image", "heic heif hif", "image/heif image/heic-sequence image/heif-sequence"),
    "audio/ogg": Format(RECORDING, "ogg oga opus", "audio/opus audio/vorbis audio/x-ogg application/ogg"),
    "audio/mpeg": Format(RECORDING, "mp3", "audio/mp3 audio/x-mp3 audio/x-mpeg audio/mpeg3"),
    "audio/mp4": Format(RECORDING, "m4a m4b", "audio/m4a audio/x-m4a"),
    "audio/aac": Format(RECORDING, "aac", "audio/x-aac"),
    "audio/amr": Format(RECORDING, "amr"),
    "audio/wav": Format(RECORDING, "wav", "audio/x-wav audio/wave audio/vnd.wave"),
    "audio/flac": Format(RECORDING, "flac", "audio/x-flac"),
    "video/mp4": Format(RECORDING, "mp4 m4v", "video/x-m4v"),
    "video/quicktime": Format(RECORDING, "mov"),
    "video/webm": Format(RECORDING, "webm weba", "audio/webm"),
    "video/x-matroska": Format(RECORDING, "mkv mka", "audio/x-matroska video/matroska audio/matroska"),
}

ALIASES = {alias: name for name, known in FORMATS.items() for alias in known.aliases.split()}
EXTENSIONS = {extension: name for name, known in FORMATS.items() for extension in known.extensions.split()}

BROADER = {NOTEBOOK: JSON, VTT: TEXT, SRT: TEXT, CALENDAR: TEXT}
"""What these formats are as well. Clients declare them so, and a list of allowed types that names it admits them."""

GENERIC = {
    "",
    "*/*",
    UNKNOWN,
    "binary/octet-stream",
    "application/binary",
    "application/unknown",
    "application/download",
    "application/force-download",
    "application/x-download",
    "application/x-empty",
    # What curl sends unless it is told otherwise.
    "application/x-www-form-urlencoded",
}
"""Declared types that say nothing about the file."""

COMPOUND = "application/x-ole-storage"
"""A declared type that names only the wrapping of an office document."""
