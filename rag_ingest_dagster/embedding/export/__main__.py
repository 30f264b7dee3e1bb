"""python -m rag_ingest_dagster.embedding.export MODEL FORM FOLDER"""

import json
import sys
from pathlib import Path

from rag_ingest_dagster.domain.errors import IngestError, TransientError
from rag_ingest_dagster.embedding.cache import FAILURE
from rag_ingest_dagster.embedding.export.prepare import prepare

if __name__ == "__main__":
    model, form, folder = sys.argv[1:]
    try:
        prepare(model, form, Path(folder))
    except IngestError as error:
        failure = {"transient": isinstance(error, TransientError), "message": str(error)}
        (Path(folder) / FAILURE).write_text(json.dumps(failure), encoding="utf-8")
        sys.exit(1)
