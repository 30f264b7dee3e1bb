# Builds the image, starts the whole deployment, and follows one event from NATS to a search result.
name: Deployment

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: deployment-${{ github.ref }}
  cancel-in-progress: true

jobs:
  one-event:
    strategy:
      fail-fast: false
      matrix:
        # Two jobs cover both processors and both launchers.
        include:
          - {runner: ubuntu-24.04, launcher: docker}
          - {runner: ubuntu-24.04-arm, launcher: celery}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    env:
      COMPOSE_PROFILES: ${{ matrix.launcher }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: make up
      - name: Wait for every health check
        run: docker compose up --detach --wait --wait-timeout 600 --no-recreate --no-build
      - name: Try every service, and download the model
        run: docker compose exec -T api rag-ingest doctor --round-trip
      - name: Publish an event and find it
        run: docker compose exec -T api sh one-event.sh
      - name: Show the logs
        if: failure() || cancelled()
        run: |
          docker compose ps --all
          docker compose logs --no-color --tail 200
          docker compose exec -T api tail -n 200 /var/lib/rag/home/logs/rag-ingest.jsonl
