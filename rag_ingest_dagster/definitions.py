"""What Dagster loads. Another project takes `build_definitions()` instead, which leaves it its own executor."""

import dagster as dg

from rag_ingest_dagster.orchestration.build import build_definitions

# With it, assets that are launched by hand share one process and one loaded model too.
defs = dg.Definitions.merge(build_definitions(), dg.Definitions(executor=dg.in_process_executor))
