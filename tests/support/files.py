"""Builders of small files, good and bad."""

import io
import textwrap
import zipfile

import docx
import openpyxl
import pypdf
import pypdfium2
from msoffcrypto.format.ooxml import OOXMLFile


def pdf_bytes(pages: list[str]) -> bytes:
    """A text layer in cp1252, wrapped at 90 characters. A page holds 55 lines; an empty string is a blank page."""
    wrapped = ([part for line in page.split("\n") for part in textwrap.wrap(line, 90) or [""]] for page in pages)
    return placed_pdf([[(50, 800 - 14 * row, 11, line) for row, line in enumerate(lines)] for lines in wrapped])


def placed_pdf(pages: list[list[tuple[float, float, float, str]]], matrix: str = "1 0 0 1 0 0") -> bytes:
    """Each A4 page is a list of (x, y, font size, text), drawn in that order; y grows upwards."""
    kids = " ".join(f"{4 + 2 * index} 0 R" for index in range(len(pages)))
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>",
    ]
    for page in pages:
        shown = (
            f"BT /F {size} Tf {x} {y} Td <{text.encode('cp1252').hex()}> Tj ET" for x, y, size, text in page if text
        )
        content = "\n".join([f"{matrix} cm", *shown])
        objects.append(
            "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 595 842] /Resources << /Font << /F 3 0 R >> >> "
            f"/Contents {len(objects) + 2} 0 R >>"
        )
        objects.append(f"<< /Length {len(content)} >>\nstream\n{content}\nendstream")
    file = io.StringIO()
    file.write("%PDF-1.4\n")
    table = f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += f"{file.tell():010} 00000 n \n"
        file.write(f"{number} 0 obj\n{body}\nendobj\n")
    file.write(f"{table}trailer\n<< /Size {len(objects) + 1} /Root 1 0 R >>\nstartxref\n{file.tell()}\n%%EOF\n")
    return file.getvalue().encode()


def page_image(text: str):
    """A page with that text, as a Pillow image at 144 dots an inch."""
    return pypdfium2.PdfDocument(pdf_bytes([text]))[0].render(scale=2, grayscale=True).to_pil().convert("L")


def scanned_pdf(pages: list[str]) -> bytes:
    """Pictures of pages, without a text layer."""
    first, *rest = map(page_image, pages)
    return saved(first, "PDF", resolution=144, save_all=True, append_images=rest)


def encrypted_pdf(password: str = "secret") -> bytes:
    """With an empty password it opens, and only editing is restricted."""
    writer = pypdf.PdfWriter(clone_from=io.BytesIO(pdf_bytes(["The cellar key is under the third barrel."])))
    writer.encrypt(user_password=password, owner_password="owner")
    file = io.BytesIO()
    writer.write(file)
    return file.getvalue()


def docx_bytes(paragraphs: list[str]) -> bytes:
    document = docx.Document()
    for paragraph in paragraphs:
        document.add_paragraph(paragraph)
    return saved(document)


def xlsx_bytes(sheets: dict[str, list[list]]) -> bytes:
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return saved(workbook)


def encrypted_office(package: bytes) -> bytes:
    """A DOCX, PPTX or XLSX file with a password."""
    file = io.BytesIO()
    OOXMLFile(io.BytesIO(package)).encrypt("secret", file)
    return file.getvalue()


def hugely_compressed_docx(unpacked_bytes: int = 1025 * 1024 * 1024) -> bytes:
    """By default just over the limit on unpacked bytes: a few megabytes, which take about 3 s to build."""
    parts = unzipped(docx_bytes(["@"]))
    before, after = parts.pop("word/document.xml").split(b"@")
    file = io.BytesIO(zipped(parts))
    mebibyte = b"a" * 1024 * 1024
    with (
        zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("word/document.xml", "w", force_zip64=True) as member,
    ):
        member.write(before)
        for _ in range(-(-unpacked_bytes // len(mebibyte))):
            member.write(mebibyte)
        member.write(after)
    return file.getvalue()


def saved(document, *arguments, **options) -> bytes:
    """The bytes of anything with a `save(file)` method."""
    file = io.BytesIO()
    document.save(file, *arguments, **options)
    return file.getvalue()


def zipped(parts: dict[str, str | bytes]) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return file.getvalue()


def unzipped(package: bytes) -> dict[str, bytes]:
    with zipfile.ZipFile(io.BytesIO(package)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}
