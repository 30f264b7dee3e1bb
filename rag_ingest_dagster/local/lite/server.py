"""Serves Milvus Lite: `python -m rag_ingest_dagster.local.lite.server FOLDER HOST:PORT SECRET_FILE`."""

import base64
import hmac
import logging
import signal
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc
import milvus_lite.db
import milvus_lite.search.filter.tokens
import milvus_lite.storage.data_file
import milvus_lite.storage.delta_file
from milvus_lite.adapter.grpc.servicer import MilvusServicer
from pymilvus.grpc_gen.milvus_pb2_grpc import add_MilvusServiceServicer_to_server

from rag_ingest_dagster.local.lite.collection import ColumnarCollection
from rag_ingest_dagster.local.lite.durable import SyncedParquet
from rag_ingest_dagster.local.lite.filtering import read_string
from rag_ingest_dagster.local.lite.servicer import ColumnarServicer
from rag_ingest_dagster.local.privacy import USER

_MAX_MESSAGE_BYTES = 256 * 1024 * 1024


class _SignIn(grpc.ServerInterceptor):
    """Refuses each call that lacks the user and password, which it expects as a Milvus server does."""

    def __init__(self, secret: str) -> None:
        self._expected = base64.b64encode(f"{USER}:{secret}".encode())

    def intercept_service(self, continuation: Callable[[Any], Any], handler_call_details: Any) -> Any:
        given = dict(handler_call_details.invocation_metadata).get("authorization", "")
        if hmac.compare_digest(given.encode(), self._expected):
            return continuation(handler_call_details)
        return grpc.stream_stream_rpc_method_handler(_refuse)


def _refuse(_requests: Any, context: Any) -> Any:
    context.abort(grpc.StatusCode.UNAUTHENTICATED, "use the address that `rag-ingest status` prints")


def serve(
    folder: Path,
    servicers: Mapping[str, Callable[[milvus_lite.db.MilvusLite], MilvusServicer]],
    checks: Sequence[grpc.ServerInterceptor] = (),
) -> None:
    """Answers at each address with its servicer, until SIGTERM."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    milvus_lite.db.Collection = ColumnarCollection
    milvus_lite.storage.data_file.pq = milvus_lite.storage.delta_file.pq = SyncedParquet
    milvus_lite.search.filter.tokens._read_string = read_string
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())

    database = milvus_lite.db.MilvusLite(str(folder))
    # Lite's collections are not safe for two requests at once.
    worker = ThreadPoolExecutor(max_workers=1)
    servers = [_listen(address, servicer(database), worker, checks) for address, servicer in servicers.items()]
    # A deleted home takes the record of this process with it, so no `stop` could find it any more.
    while not stopping.wait(1) and folder.exists():
        pass
    for server in servers:
        server.stop(grace=5).wait()
    if folder.exists():
        database.close()


def _listen(
    address: str, servicer: MilvusServicer, worker: ThreadPoolExecutor, checks: Sequence[grpc.ServerInterceptor]
) -> grpc.Server:
    server = grpc.server(
        worker,
        interceptors=checks,
        options=[
            ("grpc.max_receive_message_length", _MAX_MESSAGE_BYTES),
            ("grpc.max_send_message_length", _MAX_MESSAGE_BYTES),
            # Otherwise another home's server could share the port, and get half of the requests.
            ("grpc.so_reuseport", 0),
            # pymilvus pings every 10 s, for which gRPC would cut off an idle client or a long request.
            ("grpc.http2.max_ping_strikes", 0),
        ],
    )
    add_MilvusServiceServicer_to_server(servicer, server)
    server.add_insecure_port(address)
    server.start()
    print(f"Milvus Lite listens on {address}", flush=True)
    return server


if __name__ == "__main__":
    serve(Path(sys.argv[1]), {sys.argv[2]: ColumnarServicer}, [_SignIn(Path(sys.argv[3]).read_text().strip())])
