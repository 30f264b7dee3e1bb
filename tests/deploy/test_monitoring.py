"""The alert rules and the dashboard's queries, as Prometheus's own tool reads and evaluates them."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support.servers import DOWNLOADS

pytestmark = pytest.mark.services

DEPLOY = Path(__file__).parents[2] / "deploy"
(GROUP,) = yaml.safe_load((DEPLOY / "alerts.yml").read_text())["groups"]
PANELS = json.loads((DEPLOY / "dashboard.json").read_text())["panels"]

# A sample a minute, for three hours.
WELL = {
    'up{job="rag-ingest"}': "1x180",
    'rag_part_up{part="milvus"}': "1x180",
    'rag_part_up{part="disk"}': "1x180",
    'rag_part_up{part="nats_sensor"}': "1x180",
    'rag_sensor_last_tick_timestamp_seconds{sensor="nats"}': "0+60x180",
    'rag_sensor_off{sensor="nats"}': "0x180",
    'rag_check_state{check="disk",state="failed"}': "0x180",
    'rag_check_state{check="disk",state="warning"}': "0x180",
    'rag_check_state{check="reindex",state="warning"}': "0x180",
    'rag_check_state{check="graph_matches_ledger",state="unknown"}': "0x180",
    # As where only the API runs.
    'rag_check_state{check="bucket_sensor",state="unknown"}': "1x180",
    "rag_disk_free_bytes": "9e9-1e6x180",
    'rag_index_faults{store="graph",fault="missing"}': "0x180",
    'rag_index_faults{store="graph",fault="stale"}': "0x180",
    'rag_consumer_lag{consumer="c"}': "9x180",
    "rag_consumer_wait_seconds": "1x180",
    'rag_expired_messages_total{consumer="c"}': "4x180",
    "rag_backlog_age_seconds": "1x180",
    "rag_dead_letters": "2x180",
    'rag_documents{status="Failed"}': "2x180",
    'rag_search_seconds_bucket{le="0.2"}': "0+10x180",
    'rag_search_seconds_bucket{le="2.5"}': "0+10x180",
    'rag_search_seconds_bucket{le="+Inf"}': "0+10x180",
    'rag_http_responses_total{status="200"}': "0+100x180",
    'rag_http_responses_total{status="503"}': "0+1x180",
}
STOPPED = {'rag_sensor_last_tick_timestamp_seconds{sensor="nats"}': "0x180", 'rag_part_up{part="nats_sensor"}': "0x180"}
# Each must fire its own rule, and no other.
TROUBLES = {
    "RagApiDown": {'up{job="rag-ingest"}': "0x180"},
    "RagPartDown": {'rag_part_up{part="milvus"}': "0x180"},
    "RagSensorStopped": STOPPED,
    "RagSensorOff": STOPPED | {'rag_sensor_off{sensor="nats"}': "1x180"},
    "RagDiskFull": {
        'rag_check_state{check="disk",state="failed"}': "1x180",
        'rag_part_up{part="disk"}': "0x180",
        "rag_disk_free_bytes": "0x180",
    },
    "RagDiskFilling": {"rag_disk_free_bytes": "9e9-4e7x180"},
    "RagIndexDamaged": {'rag_index_faults{store="graph",fault="stale"}': "0x119 3x60"},
    "RagLakeNotWhole": {'rag_check_state{check="lake_is_whole",state="failed"}': "1x180"},
    "RagBackupTooOld": {'rag_check_state{check="backup",state="failed"}': "1x180"},
    "RagConnectionFailing": {'rag_check_state{check="connections",state="failed"}': "1x180"},
    "RagHealthUnknown": {'rag_check_state{check="graph_matches_ledger",state="unknown"}': "1x180"},
    "RagReindexStopped": {'rag_check_state{check="reindex",state="warning"}': "1x180"},
    "RagHousekeepingNotDone": {'rag_check_state{check="housekeeping",state="failed"}': "1x180"},
    "RagAutomationStopped": {'rag_check_state{check="audit_schedule",state="off"}': "1x180"},
    "RagMessagesWaiting": {"rag_consumer_wait_seconds": "0+60x180"},
    "RagConsumerLagging": {'rag_consumer_lag{consumer="c"}': "20000x180"},
    "RagMessagesExpired": {'rag_expired_messages_total{consumer="c"}': "4x100 5x80"},
    "RagBacklogOld": {"rag_backlog_age_seconds": "0+60x180"},
    "RagNewDeadLetters": {"rag_dead_letters": "2x100 3x80"},
    "RagDocumentsFailing": {'rag_documents{status="Failed"}': "2x100 3x80"},
    "RagSearchSlow": {'rag_search_seconds_bucket{le="0.2"}': "0+1x180"},
    "RagApiFailing": {'rag_http_responses_total{status="503"}': "0+50x180"},
}


def promtool(*arguments):
    program = shutil.which("promtool") or DOWNLOADS / "promtool" / "promtool"
    done = subprocess.run([program, *arguments], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def case(series, query, expected):
    samples = [{"labels": labels, "value": value} for labels, value in expected.items()]
    return {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [{"expr": query, "eval_time": "2h", "exp_samples": samples}],
    }


def evaluate(folder, cases):
    tests = {"rule_files": [str(DEPLOY / "alerts.yml")], "evaluation_interval": "10m", "tests": cases}
    (folder / "tests.yml").write_text(yaml.safe_dump(tests))
    promtool("test", "rules", folder / "tests.yml")


def filled(query):
    return query.replace("$job", "rag-ingest").replace("$__rate_interval", "5m")


def test_each_rule_fires_for_its_trouble_alone_and_none_when_all_is_well(tmp_path):
    promtool("check", "rules", DEPLOY / "alerts.yml")
    assert TROUBLES.keys() == {rule["alert"] for rule in GROUP["rules"]}
    low = ("RagDiskFilling", {'rag_check_state{check="disk",state="warning"}': "1x180"})
    firing = 'count by (alertname) (ALERTS{alertstate="firing"})'
    cases = [case(WELL | series, firing, {f'{{alertname="{name}"}}': 1}) for name, series in (*TROUBLES.items(), low)]
    evaluate(tmp_path, [case(WELL, firing, {}), *cases])


def test_the_dashboard_s_queries_parse_and_each_state_gets_its_own_word(tmp_path):
    queries = [filled(target["expr"]) for panel in PANELS for target in panel["targets"]]
    rules = [{"record": f"panel:{number}", "expr": query} for number, query in enumerate(queries)]
    (tmp_path / "rules.yml").write_text(yaml.safe_dump({"groups": [{"name": "dashboard", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "rules.yml")

    (mapping,) = PANELS[0]["fieldConfig"]["defaults"]["mappings"]
    codes = {each["text"]: int(code) for code, each in mapping["options"].items()}
    series = {
        f'rag_check_state{{job="rag-ingest",check="{check}",state="{state}"}}': f"{int(check == state)}x180"
        for check in ("ok", "unknown", "off", "warning", "failed")
        for state in codes
    }
    evaluate(tmp_path, [case(series, queries[0], {f'{{check="{state}"}}': code for state, code in codes.items()})])
