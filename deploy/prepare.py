"""Creates the streams, buckets and database of docker-compose.yml's own servers. It runs before every start.

The product itself creates none of these, since elsewhere it is a guest.
"""

import asyncio
import os
from contextlib import suppress

import boto3
from dagster import DagsterInstance
from sqlalchemy import create_engine, make_url, text

from rag_ingest_dagster.settings import Settings, load_settings, revealed
from rag_ingest_dagster.sources import nats_link

# docker-compose.yml names this target in its MINIO_NOTIFY_NATS_*_RAG variables.
_NATS_TARGET = "arn:minio:sqs::RAG:nats"


async def create_streams(settings: Settings) -> None:
    async with nats_link.NatsLink(settings, start_embedded=str).connect() as client:
        await nats_link.create_streams(client)


def create_buckets(settings: Settings) -> None:
    s3 = boto3.client(
        "s3",
        endpoint_url=settings.s3_endpoint,
        region_name=settings.s3_region,
        aws_access_key_id=revealed(settings.s3_access_key),
        aws_secret_access_key=revealed(settings.s3_secret_key),
    )
    media, lake = (str(url).removeprefix("s3://") for url in (settings.bucket_url, settings.lake_url))
    for bucket in (media, lake):
        with suppress(s3.exceptions.BucketAlreadyOwnedByYou):
            s3.create_bucket(Bucket=bucket)
    rule = {"QueueArn": _NATS_TARGET, "Events": ["s3:ObjectCreated:*", "s3:ObjectRemoved:*"]}
    s3.put_bucket_notification_configuration(Bucket=media, NotificationConfiguration={"QueueConfigurations": [rule]})


def create_dagster_database() -> None:
    url = make_url(os.environ["DAGSTER_POSTGRES_URL"])
    with create_engine(url.set(database="postgres"), isolation_level="AUTOCOMMIT").connect() as connection:
        if not connection.scalar(text("SELECT 1 FROM pg_database WHERE datname = :name"), {"name": url.database}):
            connection.exec_driver_sql(f'CREATE DATABASE "{url.database}"')
    # Here, so that the services which start together do not race to create or migrate the tables.
    with DagsterInstance.get() as instance:
        instance.upgrade()


def main() -> None:
    settings = load_settings(_env_file=None)
    asyncio.run(create_streams(settings))
    create_buckets(settings)
    create_dagster_database()
    print("The streams, the buckets and Dagster's database are ready.")


if __name__ == "__main__":
    main()
