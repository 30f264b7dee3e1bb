load_from:
  - python_module:
      module_name: rag_ingest_dagster.definitions
      location_name: rag_ingest
