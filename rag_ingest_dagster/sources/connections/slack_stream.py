"""Slack's Socket Mode. slack_sdk's own client spins on a dropped socket, and hides the gap when it reconnects."""

import json
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from slack_sdk.socket_mode.response import SocketModeResponse
from websockets.exceptions import ConnectionClosed, WebSocketException
from websockets.sync.client import ClientConnection, connect

from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.sources.connections.protocol import Missed, News
from rag_ingest_dagster.sources.connections.slack_api import QUIET, SlackApi
from rag_ingest_dagster.sources.exports.records import object_in
from rag_ingest_dagster.sources.exports.slack_records import Record

_WAIT = 0.5
_BATCH = 200
_PING_SECONDS = 10
_MAX_FRAME_BYTES = 16 * 2**20


class _BrokenError(TransientError):
    pass


def stream(
    api: SlackApi,
    news_of: Callable[[Record], list[News]],
    deliver: Callable[[Sequence[News]], None],
    stop: threading.Event,
) -> None:
    """`news_of` reads an envelope's payload. Each is acknowledged once it is captured, or else it comes again."""

    def take(socket: ClientConnection, wait: float) -> list[Record]:
        frames = _arrived(socket, wait)
        news: list[News] = [Missed() for frame in frames if frame.get("type") == "hello"]
        deliver(news + [each for frame in frames for each in news_of(object_in(frame.get("payload")))])
        for frame in (each for each in frames if each.get("envelope_id")):
            with suppress(ConnectionClosed):
                socket.send(json.dumps(SocketModeResponse(frame["envelope_id"]).to_dict()))
        return frames

    with ExitStack() as current:
        socket = current.enter_context(_opened(api))
        while not stop.is_set():
            reasons = {frame.get("reason") for frame in take(socket, _WAIT) if frame.get("type") == "disconnect"}
            if "link_disabled" in reasons:
                raise TransientError("Socket Mode is turned off in the Slack app's settings")
            if reasons:
                # Slack renews a socket every few hours. The next is opened first, so that nothing falls between.
                with current.pop_all(), suppress(_BrokenError):
                    ending, socket = socket, current.enter_context(_opened(api))
                    while take(ending, 0):
                        pass


@contextmanager
def _opened(api: SlackApi) -> Iterator[ClientConnection]:
    address = api.socket_address()
    with ExitStack() as closing:
        try:
            socket = closing.enter_context(
                connect(
                    address,
                    logger=QUIET,
                    max_size=_MAX_FRAME_BYTES,
                    max_queue=10 * _BATCH,
                    ping_interval=_PING_SECONDS,
                    close_timeout=1,
                )
            )
        except (OSError, WebSocketException) as error:
            raise TransientError(f"Slack's stream cannot be opened ({type(error).__name__})") from None
        yield socket


def _arrived(socket: ClientConnection, wait: float) -> list[Record]:
    """All that waits, so that load makes batches larger and not more."""
    frames: list[Record] = []
    try:
        while len(frames) < _BATCH:
            frames.append(object_in(json.loads(socket.recv(0 if frames else wait))))
    except TimeoutError:
        pass
    except (ConnectionClosed, ValueError) as error:
        if not frames:
            raise _BrokenError(f"Slack's stream broke off ({type(error).__name__})") from None
    return frames
