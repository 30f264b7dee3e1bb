"""Serves Milvus Lite: `python -m rag_ingest_dagster.local.lite.server FOLDER HOST:PORT`."""

import logging
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path

import grpc
import milvus_lite.analyzer.protocol
import milvus_lite.db
from milvus_lite.adapter.grpc.servicer import MilvusServicer
from pymilvus.grpc_gen.milvus_pb2_grpc import add_MilvusServiceServicer_to_server

from rag_ingest_dagster.local.lite.collection import ColumnarCollection

_MAX_MESSAGE_BYTES = 256 * 1024 * 1024


def serve(folder: Path, address: str) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    milvus_lite.db.Collection = ColumnarCollection
    # Lite hashes every word of every row in Python, a byte at a time.
    milvus_lite.analyzer.protocol.term_to_id = lru_cache(maxsize=200_000)(milvus_lite.analyzer.protocol.term_to_id)
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())

    database = milvus_lite.db.MilvusLite(str(folder))
    server = grpc.server(
        # Lite's collections are not safe for two requests at once.
        ThreadPoolExecutor(max_workers=1),
        options=[
            ("grpc.max_receive_message_length", _MAX_MESSAGE_BYTES),
            ("grpc.max_send_message_length", _MAX_MESSAGE_BYTES),
            # Otherwise another home's server could share the port, and get half of the requests.
            ("grpc.so_reuseport", 0),
            # pymilvus pings every 10 s, for which gRPC would cut off an idle client or a long request.
            ("grpc.http2.max_ping_strikes", 0),
        ],
    )
    add_MilvusServiceServicer_to_server(MilvusServicer(database), server)
    server.add_insecure_port(address)
    server.start()
    print(f"Milvus Lite listens on {address}", flush=True)
    # A deleted home takes the record of this process with it, so no `stop` could find it any more.
    while not stopping.wait(1) and folder.exists():
        pass
    server.stop(grace=5).wait()
    if folder.exists():
        database.close()


if __name__ == "__main__":
    serve(Path(sys.argv[1]), sys.argv[2])
