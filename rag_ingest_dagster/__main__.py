from rag_ingest_dagster.cli import main

if __name__ == "__main__":
    main()
