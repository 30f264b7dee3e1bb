"""The names by which sensors, runs and commands recognise each other. Importing this does not import Dagster."""

PARTITIONS_NAME = "capture"
LOCATION_NAME = "rag_ingest"
DEFINITIONS_MODULE = "rag_ingest_dagster.definitions"

QUEUE_TAG = "rag/queue"
"""A sensor's run, which takes the next share of that queue's work."""
LEASE_TAG = "rag/lease"
"""A command's run, which takes over that lease's work."""
GENERATION_TAG = "rag/generation"
"""A run that fills that generation."""
PRODUCT_TAG = "rag/job"

RANGE_START_TAG = "dagster/asset_partition_range_start"
RANGE_END_TAG = "dagster/asset_partition_range_end"
PARTITION_TAG = "dagster/partition"
