"""What a producer or an operator does to NATS, with a plain client."""

import asyncio
import json

import nats


def on_nats(url, *actions, **options):
    """Runs each action on a plain client's JetStream, and gives the last one's result."""

    async def run():
        async with await nats.connect(url, **options) as client:
            return [await action(client.jetstream()) for action in actions][-1]

    return asyncio.run(run())


def stream(name, *subjects, **config):
    return lambda jetstream: jetstream.add_stream(name=name, subjects=list(subjects), **config)


def sent(body):
    return lambda jetstream: jetstream.publish(body["event_type"], json.dumps(body).encode())


def api(subject, request=None):
    async def ask(jetstream):
        answer = await jetstream._nc.request(f"$JS.API.{subject}", json.dumps(request or {}).encode(), timeout=30)
        assert "error" not in json.loads(answer.data), answer.data
        return json.loads(answer.data)

    return ask


def reconfigured(stream, durable, **changes):
    async def change(jetstream):
        config = (await api(f"CONSUMER.INFO.{stream}.{durable}")(jetstream))["config"]
        request = {"stream_name": stream, "config": config | changes}
        await api(f"CONSUMER.DURABLE.CREATE.{stream}.{durable}", request)(jetstream)

    return change


def restored(name, *, consumers):
    """Takes a backup as `nats stream backup` does, deletes the stream, and restores it."""

    async def restore(jetstream):
        client, chunks = jetstream._nc, []
        inbox = await client.subscribe(client.new_inbox())
        request = {"deliver_subject": inbox.subject, "no_consumers": not consumers}
        backup = await api(f"STREAM.SNAPSHOT.{name}", request)(jetstream)
        while (chunk := await inbox.next_msg(30)).data:
            chunks.append(chunk.data)
            if chunk.reply:
                await chunk.respond(b"")
        await jetstream.delete_stream(name)
        taking = await api(f"STREAM.RESTORE.{name}", {key: backup[key] for key in ("config", "state")})(jetstream)
        for data in [*chunks, b""]:
            await client.request(taking["deliver_subject"], data, timeout=30)

    return restore
