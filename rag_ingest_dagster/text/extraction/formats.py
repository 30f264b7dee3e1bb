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


@dataclass(frozen=True)
class Format:
    """Lists are separated by spaces. `uses` names the other modules and the libraries that shape the result."""

    reader: str
    extensions: str
    aliases: str = ""
    uses: str = ""
    textual: bool = False


_TEXT = "plain decoding markdown charset-normalizer"
_HTML = "html elements tables decoding charset-normalizer unstructured lxml"
_OFFICE = "packages elements tables titles unstructured lxml"
_OCR = "ocr tesseract pillow"
_SHEETS = "packages tables python-calamine"
_ODF = "packages tables titles lxml"
_DELIMITED = "tables decoding charset-normalizer"

FORMATS = {
    TEXT: Format("plain", "txt text log rst", "", _TEXT, True),
    MARKDOWN: Format("plain", "md markdown mdown mdx", "text/x-markdown text/md text/x-web-markdown", _TEXT, True),
    CSV: Format("delimited", "csv", "application/csv text/x-csv text/comma-separated-values", _DELIMITED, True),
    TSV: Format("delimited", "tsv tab", "text/tsv", _DELIMITED, True),
    HTML: Format("html", "html htm xhtml", "application/xhtml+xml", _HTML, True),
    XML: Format("xml", "xml fb2 rss atom", "text/xml", "packages decoding charset-normalizer lxml", True),
    JSON: Format(
        "json",
        "json jsonl ndjson",
        "text/json application/x-ndjson application/jsonl application/x-jsonlines",
        "decoding charset-normalizer",
        True,
    ),
    EML: Format("mail", "eml mht mhtml", "application/eml multipart/related", "", True),
    RTF: Format("rtf", "rtf", "text/rtf application/x-rtf text/richtext", "tables striprtf"),
    PDF: Format("pdf", "pdf", "application/x-pdf application/acrobat text/pdf", f"{_OCR} layout titles pypdfium2"),
    DOCX: Format(
        "docx", "docx docm dotx", "application/vnd.ms-word.document.macroenabled.12", f"{_OFFICE} python-docx"
    ),
    PPTX: Format("pptx", "pptx pptm ppsx potx", "", f"{_OFFICE} python-pptx"),
    XLSX: Format("sheets", "xlsx xlsm", "application/vnd.ms-excel.sheet.macroenabled.12", _SHEETS),
    XLS: Format("sheets", "xls", "application/msexcel application/x-msexcel", _SHEETS),
    ODS: Format("sheets", "ods", "", _SHEETS),
    ODT: Format("opendocument", "odt", "application/x-vnd.oasis.opendocument.text", _ODF),
    ODP: Format("opendocument", "odp", "", _ODF),
    EPUB: Format("epub", "epub", "application/epub", f"packages {_HTML}"),
    "image/png": Format("image", "png", "image/x-png image/apng", _OCR),
    "image/jpeg": Format("image", "jpg jpeg jpe jfif", "image/jpg image/pjpeg", _OCR),
    "image/tiff": Format("image", "tif tiff", "image/tif image/x-tiff", _OCR),
    "image/bmp": Format("image", "bmp", "image/x-bmp image/x-ms-bmp", _OCR),
    "image/gif": Format("image", "gif", "", _OCR),
    "image/webp": Format("image", "webp", "", _OCR),
}

ALIASES = {alias: name for name, known in FORMATS.items() for alias in known.aliases.split()}
EXTENSIONS = {extension: name for name, known in FORMATS.items() for extension in known.extensions.split()}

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

CONTAINERS = {"application/zip", "application/x-zip", "application/x-zip-compressed", "application/x-ole-storage"}
"""Declared types that name only the wrapping of an office document."""
