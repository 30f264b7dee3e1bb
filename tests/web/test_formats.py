import asyncio
import json

from rag_ingest_dagster import Ingested, MediaIngestion, MediaRef
from tests.support.fakes import FakeEmbedder
from tests.support.files import zipped
from tests.support.outlook import msg_bytes
from tests.support.samples import sample

NOTEBOOK = json.dumps({"cells": [{"cell_type": "markdown", "source": "Pears"}]}).encode()
# With the types that browsers declare, and the section of the first passage.
FILES = {
    "a.doc": (sample("orchard.doc"), "application/msword", None),
    "a.ppt": (sample("slides.ppt"), "application/vnd.ms-powerpoint", "Звіт про врожай"),
    "a.msg": (msg_bytes({0x1000: "Pears"}), "application/octet-stream", None),
    "a.ipynb": (NOTEBOOK, "application/x-ipynb+json", None),
    "a.vtt": (b"WEBVTT\n\n00:01.000 --> 00:09.000\n<v Host>Pears", "text/vtt", "00:00:01–00:00:09 Host"),
    "a.srt": (b"1\n00:00:01,000 --> 00:00:09,000\nPears", "application/octet-stream", "00:00:01–00:00:09"),
    "a.heic": (sample("note.heic"), "image/heif", None),
    "a.zip": (zipped({"in/b.txt": "Pears"}), "application/x-zip-compressed", "in/b.txt"),
}


def test_an_upload_and_the_python_api_admit_these_formats_by_default(api):
    for name, (content, declared, _) in FILES.items():
        assert api.public.post("/documents", files={"file": (name, content, declared)}).status_code == 202
    api.home.settle()
    sections = {name: api.public.get(f"/chunks/{name}").json()["chunks"][0]["section"] for name in FILES}
    assert sections == {name: section for name, (_, _, section) in FILES.items()}

    async def ingest(ref):
        bridge = MediaIngestion(settings=api.home.settings, embedder=FakeEmbedder("fake-64"))
        try:
            return await bridge.ingest_media(ref)
        finally:
            await bridge.close()

    # One is enough, since both ask the same registry, and each call is a run of Dagster's.
    content, declared, _ = FILES["a.zip"]
    api.home.put("uploads/a.zip", content)
    assert asyncio.run(ingest(MediaRef("a.zip", "default", "uploads/a.zip", declared, tenant_ref="t"))) == Ingested(1)
