#!/bin/sh
# Publishes one message to NATS, and waits until a search finds it. The message stays, in the team that is named.
# Usage: docker compose exec api sh one-event.sh [TEAM]
set -eu

team=${1:-first-event}
# A new id each time, so that an earlier message cannot answer for this one.
id="pears$(date +%s)"
events=$(mktemp)
trap 'rm -f "$events"' EXIT

python -c '
import json, sys
team, name = sys.argv[1:]
payload = {"message_id": name, "text": f"The pears are ripe: {name}", "tags": ["harvest"]}
print(json.dumps({"event_type": "message.created", "event_id": name, "team_id": team, "payload": payload}))
' "$team" "$id" >"$events"
rag-ingest publish "$events"

for pause in $(seq 25); do
  sleep "$pause"
  if rag-ingest search "$id" --team "$team" --json | grep -q "\"source_id\": *\"$id\""; then
    echo "Found $id"
    exit 0
  fi
done
echo "No search has found $id" >&2
rag-ingest explain "$id" --team "$team" >&2 || rag-ingest status >&2
exit 1
