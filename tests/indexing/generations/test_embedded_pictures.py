import base64
import random

from rag_ingest_dagster.upkeep.audit import audit
from tests.support.events import doc, message

PICTURE = base64.encodebytes(b"\x89PNG\r\n\x1a\n" + random.Random(1).randbytes(3000)).decode()
EVENTS = [doc("d", f"Cut above ![a bud](data:image/png;base64,{PICTURE.strip()})."), message("m", PICTURE)]


def test_a_picture_in_an_event_is_left_out(home):
    home.ingest(*EVENTS)
    assert home.texts() == {"d": ["Cut above ![a bud]()."]}
    home.ingest(message("n", PICTURE), message("o", f"look\n{PICTURE}"))
    assert (
        home.texts()["o"],
        "n" in home.texts(),
        audit(home.ledger, home.services.lake, home.services.vectors, home.services.graph).total,
    ) == (["look"], False, 0)
    records = home.ledger.documents.get([chunk.key.id for chunk in home.chunks() if chunk.source_id == "o"])
    assert [record.state.names for record in records.values()] == [()]
