"""What was added on top of a PDF page: notes, comments, text boxes, and the values of form fields."""

import ctypes
import html
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import pypdfium2 as pdfium
import pypdfium2.raw as raw

_UNSEEN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
# A pop-up repeats its note, and a link's contents describe the link.
_WITHOUT_TEXT = (raw.FPDF_ANNOT_POPUP, raw.FPDF_ANNOT_LINK)
_TYPED = (raw.FPDF_FORMFIELD_TEXTFIELD, raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX)
_TICKED = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
_PASSWORD = 1 << 13
_LINE_END = re.compile(r"</p>|<br[^<>]*>")
_TAG = re.compile(r"<[^<>]*>")


class Annotation(NamedTuple):
    text: str
    label: str = ""
    drawn: bool = False
    """Whether the page may show this text, once it is flattened or read by OCR."""

    def __str__(self) -> str:
        return f"{self.label}: {self.text}" if self.label else self.text


def annotations(page: pdfium.PdfPage) -> Iterator[Annotation]:
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        if not (handle := raw.FPDFPage_GetAnnot(page, index)):
            continue
        try:
            kind = raw.FPDFAnnot_GetSubtype(handle)
            if kind in _WITHOUT_TEXT or raw.FPDFAnnot_GetFlags(handle) & _UNSEEN:
                continue
            if kind == raw.FPDF_ANNOT_WIDGET:
                yield _field(page.pdf.formenv, handle)
            else:
                yield Annotation(_contents(handle), drawn=kind in (raw.FPDF_ANNOT_FREETEXT, raw.FPDF_ANNOT_STAMP))
        finally:
            raw.FPDFPage_CloseAnnot(handle)


def _contents(handle: Any) -> str:
    if plain := _string(raw.FPDFAnnot_GetStringValue, handle, b"Contents"):
        return plain
    rich = _string(raw.FPDFAnnot_GetStringValue, handle, b"RC")
    return html.unescape(_TAG.sub("", _LINE_END.sub("\n", rich))).strip()


def _field(form: Any, handle: Any) -> Annotation:
    kind = raw.FPDFAnnot_GetFormFieldType(form, handle) if form else -1
    if kind < 0:
        # Merging files often keeps the fields and loses the form that lists them.
        own = {key: _string(raw.FPDFAnnot_GetStringValue, handle, key.encode()) for key in ("FT", "V", "TU", "T")}
        flags = ctypes.c_float()
        raw.FPDFAnnot_GetNumberValue(handle, b"Ff", flags)
        typed = own["FT"] in ("Tx", "Ch") and not int(flags.value) & _PASSWORD
        ticked = own["FT"] == "Btn" and own["V"] != "Off"
        return Annotation(own["V"] if typed or ticked else "", own["TU"] or own["T"], drawn=typed)
    label = _string(raw.FPDFAnnot_GetFormFieldAlternateName, form, handle)
    label = label or re.sub(r"\[\d+\]$", "", _string(raw.FPDFAnnot_GetFormFieldName, form, handle).rpartition(".")[2])
    if kind in _TICKED and raw.FPDFAnnot_IsChecked(form, handle):
        return Annotation(_string(raw.FPDFAnnot_GetFormFieldExportValue, form, handle) or "Yes", label)
    if kind in _TYPED and not raw.FPDFAnnot_GetFormFieldFlags(form, handle) & _PASSWORD:
        return Annotation(_string(raw.FPDFAnnot_GetFormFieldValue, form, handle), label, drawn=True)
    return Annotation("")


def _string(function: Callable[..., int], *arguments: Any) -> str:
    """PDFium first tells the size of a string, and then fills a buffer with it."""
    size = function(*arguments, None, 0)
    buffer = ctypes.create_string_buffer(size)
    function(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return buffer.raw.decode("utf-16-le", "replace").replace("\r\n", "\n").replace("\r", "\n").strip("\0").strip()
