import io

import openpyxl
import pytest
import xlsxwriter
import xlwt
from hypothesis import given, settings
from hypothesis import strategies as st

from rag_ingest_dagster.text.extraction.readers.number_formats import formatted
from tests.support.files import saved, unzipped, zipped
from tests.text.extraction.test_numbers import STYLE
from tests.text.extraction.test_office import opendocument

CELLS = [(0.25, "0%", "25%"), (0.075, "0.00%", "7.50%"), (4.5, '"€"0.00', "€4.50"), (1234.567, "#,##0", "1234.567")]
EXPECTED = " | ".join([*(shown for _, _, shown in CELLS), "10³"])


@pytest.mark.parametrize(
    ("value", "code", "expected"),
    [
        (0.25, "0%", "25%"),
        (0, "0%", "0%"),
        (0.145, "0%", "15%"),
        (1 / 3, "0.0\\ %", "33.3 %"),
        (0.5, "0.##%", "50%"),
        (-0.07, "0%;[Red]0%", "-7%"),
        (-0.07, "+0%;-0%", "-7%"),
        (25, '0"%"', "25%"),
        (1234.5, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "$1,234.50"),
        (1234.5, "#,##0.00\\ [$€-C0A]", "1,234.50 €"),
        (12, '#,##0 "грн."', "12 грн."),
        (2.5, 'General" kg"', "2.5 kg"),
        (2_500_000, '[>=1000000]0.0,,"M";0', "2.5M"),
        (501, "00000", "00501"),
        (2025550123, "[<=9999999]###\\-####;\\(###\\)\\ ###\\-####", "(202) 555-0123"),
        (1.5, "# ?/?", "1 1/2"),
        (0.75, "#\\ ??/16", "12/16"),
        (2, "# ?/?", "2"),
        (0.004, "0%", None),
        (1234.567, "#,##0.00;(#,##0.00)", None),
        (1234.567, "_-* #,##0\\ _€_-", None),
        (6.022e23, "0.00E+00", None),
        (45000, "yyyy-mm-dd", None),
        (3, "General", None),
    ],
)
def test_a_format_is_applied_where_it_tells_something(value, code, expected):
    assert formatted(value, code) == expected


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.floats(), st.lists(st.sampled_from([*'0#?.,%/ ;"\\_*[]$5-', "General", "[>1]"]), max_size=12))
def test_no_format_fails_a_file_or_leaves_its_placeholders(value, pieces):
    assert "\0" not in (formatted(value, "".join(pieces)) or "")


def test_xlsx_with_shared_strings_away_from_the_corner(texts):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as workbook:
        workbook.add_worksheet("Empty")
        sheet = workbook.add_worksheet("Stock")
        for column, (value, code, _) in enumerate(CELLS, 25):
            sheet.write_formula(3, column, f"={value}", workbook.add_format({"num_format": code}), value)
        sheet.write_rich_string(3, 29, "10", workbook.add_format({"font_script": 1}), "3")
    assert texts("a.xlsx", file.getvalue()) == ["Stock", EXPECTED]


def test_xlsx_leaves_text_and_empty_cells_in_a_percent_column(texts):
    workbook = openpyxl.Workbook()
    workbook.active.append([0.25, "none", None, True])
    for cell in workbook.active[1]:
        cell.number_format = "0%"
    assert texts("a.xlsx", saved(workbook)) == ["Sheet", "25% | none | TRUE"]


def test_xls(texts):
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("Stock")
    for column, (value, code, _) in enumerate(CELLS, 2):
        sheet.write(3, column, value, xlwt.easyxf(num_format_str=code))
    sheet.write_rich_text(3, 6, ["10", ("3", xlwt.easyfont("escapement superscript"))])
    assert texts("a.xls", saved(workbook)) == ["Stock", EXPECTED]


def test_ods(texts):
    def cell(kind, value, shown, more=""):
        stored = f'office:value-type="{kind}" office:value="{value}"' if value else f'office:value-type="{kind}"'
        return f"<table:table-cell {stored} {more}><text:p>{shown}</text:p></table:table-cell>"

    cells = '<table:table-cell table:number-columns-repeated="2"/>'
    cells += cell("percentage", 0.25, "25%", 'table:number-columns-repeated="2"') + cell("currency", 4.5, "4,50 €")
    cells += cell("float", 1234.567, "1 235") + cell("float", 501, "00501") + cell("percentage", 0.004, "0%")
    cells += cell("string", None, '10<text:span text:style-name="T1">3</text:span>')
    rows = '<table:table-row table:number-rows-repeated="3"><table:table-cell/></table:table-row>'
    rows += f'<table:table-row table:number-rows-repeated="2">{cells}</table:table-row>'
    parts = unzipped(opendocument("spreadsheet", f'<table:table table:name="Stock">{rows}</table:table>'))
    raised = '<style:text-properties style:text-position="super 58%"/>'
    parts["styles.xml"] = f'<s {STYLE}><style:style style:name="T1" style:family="text">{raised}</style:style></s>'
    row = "25% | 25% | 4,50 € | 1234.567 | 00501 | 0.004 | 10³"
    assert texts("a.ods", zipped(parts)) == ["Stock", f"{row}\n{row}"]
