BIN := .venv/bin
# A file's tests stay in one process, since many share a server or a running `dev`.
PYTEST := $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

.DEFAULT_GOAL := help
# The targets share one environment and one package manager's lock.
.NOTPARALLEL:
.PHONY: help install dev test test-slow test-services test-all lint bench chaos up constraints environment test-tools test-servers

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

install: environment ## Set up .venv and the system packages; the other targets do this as needed
	@scripts/install-system-packages run

dev: install ## Run the whole pipeline on a sample, until Ctrl-C
	@exec $(BIN)/rag-ingest dev --sample

test: install test-tools ## Run the quick tests, which need only the embedded stack
	$(PYTEST) -m "not services and not slow" $(ARGS)

test-slow: install test-tools ## Run the long tests, which need only the embedded stack
	$(PYTEST) -m "slow and not services" $(ARGS)

test-services: install test-tools test-servers ## Run the tests that need Neo4j, PostgreSQL, MinIO, Redis, Synapse or Chromium
	$(PYTEST) -m services $(ARGS)

test-all: test test-slow test-services ## Run every test

lint: environment ## Check style, formatting, types and import layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install test-tools ## Run the benchmarks: make bench DOCS=folder ARGS=...
	@scripts/fetch-test-servers synapse
	$(BIN)/python -m benchmarks $(DOCS) $(ARGS)

chaos: install ## Run the pipeline while its parts are killed: make chaos ARGS=...
	$(BIN)/python -m tests.chaos.run $(ARGS)

up: ## Write the secrets and start the whole deployment in Docker
	python3 deploy/write_secrets.py
	docker compose up --build -d

constraints: ## Rewrite constraints.txt from pyproject.toml; ARGS=--upgrade also moves the pins forward
	@scripts/set-up-python constraints $(ARGS)

environment:
	@scripts/set-up-python install

test-tools:
	@scripts/install-system-packages quick-test

test-servers:
	@scripts/install-system-packages test
	@scripts/fetch-test-servers
