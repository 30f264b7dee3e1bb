"""Calendars and invitations give their time, their place and their description."""

import struct

import pytest

from rag_ingest_dagster.domain.errors import TerminalError
from tests.support.outlook import compound_file, message_storage

CALENDAR = """BEGIN:VCALENDAR
METHOD:REQUEST
BEGIN:VEVENT
SUMMARY:Обрізка саду
LOCATION:Granary\\, loft
DTSTART;TZID=Europe/Kyiv:20260417T130000
DURATION:PT90M
RRULE:FREQ=WEEKLY;INTERVAL=2;BYDAY=FR;UNTIL=20260601T000000Z
ORGANIZER;CN=Desk:mailto:desk@example.org
ATTENDEE:MAILTO:crew@example.org
DESCRIPTION:Bring your own sh
 ears.\\nAnd gloves.
BEGIN:VALARM
DESCRIPTION:Reminder
END:VALARM
END:VEVENT
END:VCALENDAR
"""
FACTS = """When: Friday 2026-04-17 13:00 – 14:30 Europe/Kyiv
Repeats: weekly, interval 2, on Friday, until 2026-06-01
Where: Granary, loft
Organizer: Desk <desk@example.org>
Attendees: crew@example.org"""
READ = ["Обрізка саду", FACTS, "Bring your own shears.\nAnd gloves."]


@pytest.mark.parametrize("name", ["a.ics", "download"])
@pytest.mark.parametrize(
    "saved",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.replace("T\n", "T  \n").encode(),
    ],
)
def test_a_calendar(extract, name, saved):
    extraction = extract(name, saved(CALENDAR))
    assert ([block.text for block in extraction.blocks], extraction.title) == (READ, READ[0])


def test_a_line_that_is_folded_inside_a_letter(texts):
    assert texts("a.ics", CALENDAR.encode().replace("з".encode(), b"\xd0\r\n \xb7")) == READ


def test_whole_days_cancellations_tasks_and_a_damaged_time(texts):
    entries = {
        "VEVENT\nSUMMARY:Fair\nDTSTART;VALUE=DATE:20260417\nDTEND;VALUE=DATE:20260419\nSTATUS:CANCELLED": [
            "Fair",
            "Status: cancelled\nWhen: Friday 2026-04-17 – Saturday 2026-04-18",
        ],
        "VTODO\nSUMMARY:Oil\nDUE:20260417T130000Z": ["Oil", "Due: Friday 2026-04-17 13:00 UTC"],
        "VEVENT\nSUMMARY:Lunch\nDTSTART:soon\nLOCATION:Yard": ["Lunch", "When: soon\nWhere: Yard"],
    }
    calendar = "".join(f"BEGIN:VCALENDAR\nBEGIN:{each}\nEND:{each.split()[0]}\nEND:VCALENDAR\n" for each in entries)
    assert texts("a.ics", calendar) == [text for each in entries.values() for text in each]
    with pytest.raises(TerminalError, match="corrupt"):
        texts("a.ics", CALENDAR[:90])


def test_exceptions_time_zones_and_refusals(texts):
    zone = "America/Los_Angeles"
    entries = {
        f"DTSTART;TZID={zone}:20260424T180000\nRRULE:FREQ=MONTHLY;BYDAY=-1FR;UNTIL=20260801T065959Z\n"
        "EXDATE:20260530T010000Z\nEXDATE:never\nRDATE;VALUE=PERIOD:20260602T010000Z/PT1H": [
            f"When: Friday 2026-04-24 18:00 {zone}\nRepeats: monthly, on the last Friday, until 2026-07-31\n"
            f"Also on: Monday 2026-06-01 18:00 {zone}\nNot on: Friday 2026-05-29 18:00 {zone}; never"
        ],
        "RECURRENCE-ID:20260417T100000Z\nDTSTART:20260417T230000Z\nDTEND:20260417T233000Z": [
            "When: Saturday 2026-04-18 01:00 – 01:30 Europe/Madrid\nInstead of: Friday 2026-04-17 12:00 Europe/Madrid"
        ],
        "DTSTART;TZID=Orchard time:20260417T090000\nATTENDEE;PARTSTAT=DECLINED:mailto:crew@example.org\n"
        "DESCRIPTION:Pay 300450\nX-ALT-DESC;FMTTYPE=text/html:<p style='margin:0\\;'>Pay <s>300</s>450\\,\\nnow</p>": [
            "When: Friday 2026-04-17 09:00 Orchard time\nAttendees: crew@example.org (declined)",
            "Pay 450, now",
        ],
    }
    events = "".join(f"BEGIN:VEVENT\n{each}\nEND:VEVENT\n" for each in entries)
    read = texts("a.ics", f"BEGIN:VCALENDAR\nX-WR-TIMEZONE:Europe/Madrid\n{events}END:VCALENDAR\n")
    assert read == [text for each in entries.values() for text in ("Untitled", *each)]


@pytest.mark.parametrize("kind", ["alternative", "mixed"])
def test_an_invitation_keeps_its_body_beside_its_time_and_place(texts, kind):
    mail = f"Subject: Pruning\nContent-Type: multipart/{kind}; boundary=b\n\n--b\n\nSee you there.\n--b\n"
    mail += f"Content-Type: text/calendar; charset=utf-8\n\n{CALENDAR}--b--\n"
    assert texts("a.eml", mail) == ["Subject: Pruning", "See you there.", *READ]
    damaged = mail.replace("END:VEVENT\nEND:VCALENDAR", "")
    assert texts("a.eml", damaged)[1:] == ["See you there.", "Attachment not read: Invitation (corrupt file)"]


@pytest.mark.parametrize("declared", ["application/ics", "text/calendar", "application/octet-stream"])
def test_an_invitation_that_is_also_attached_is_read_once(texts, declared):
    def mail(attached):
        return (
            "Subject: Pruning\nContent-Type: multipart/mixed; boundary=b\n\n"
            f"--b\nContent-Type: text/calendar; charset=utf-8\n\n{CALENDAR}"
            f"--b\nContent-Type: {declared}\nContent-Disposition: attachment; filename=invite.ics\n\n{attached}--b--\n"
        )

    assert texts("a.eml", mail(CALENDAR.replace("\n", "\r\n"))) == ["Subject: Pruning", *READ]
    assert texts("a.eml", mail(CALENDAR.replace("Обрізка саду", "Lunch")))[4:6] == ["invite.ics", "Lunch"]


def test_an_outlook_appointment(texts):
    start = (1776430800 + 11644473600) * 10**7
    properties = {0x001A: "IPM.Appointment", 0x0037: "Pruning", 0x1000: "Bring shears."}
    storage = message_storage(properties | {0x8000: start, 0x8001: start + 36 * 10**9, 0x8002: "Loft"}, header=32)
    names = b"".join(struct.pack("<IHH", name, 6, at) for at, name in enumerate((0x820D, 0x820E, 0x8208)))
    file = compound_file(storage | {"__nameid_version1.0": {"__substg1.0_00030102": names}})
    facts = "Subject: Pruning\nWhen: Friday 2026-04-17 13:00 – 14:00 UTC\nWhere: Loft"
    assert texts("a.msg", file) == [facts, "Bring shears."]
