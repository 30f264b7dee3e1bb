"""Which torch `make install` asks uv for. uv is a stand-in that records its arguments."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
UV = """
[ "$2" = show ] && exit $NO_TORCH_YET
backend=$(echo "$@" | sed -n 's/.*--torch-backend //p')
echo "${backend:-default}" >>asked
[ -z "$backend" ] || exit $INDEX_AWAY
"""


@pytest.mark.parametrize(
    ("machine", "asked", "succeeds"),
    [
        ({}, ["cpu"], True),
        ({"INDEX_AWAY": "1"}, ["cpu", "default"], True),
        ({"NO_GPU": "0"}, ["default"], True),
        ({"SYSTEM": "Darwin"}, ["default"], True),
        ({"NO_TORCH_YET": "0"}, ["default"], True),
        ({"TORCH_BACKEND": "default"}, ["default"], True),
        ({"TORCH_BACKEND": "cu128", "INDEX_AWAY": "1"}, ["cu128"], False),
    ],
)
def test_torch_comes_without_cuda_where_there_is_no_gpu(tmp_path, machine, asked, succeeds):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    programs = tmp_path / ".venv/bin"
    programs.mkdir(parents=True)
    for name, body in {"uv": UV, "python": "", "nvidia-smi": "exit $NO_GPU", "uname": "echo $SYSTEM"}.items():
        (programs / name).write_text(f"#!/bin/sh\n{body}\n")
        (programs / name).chmod(0o755)
    for name in ("pyproject.toml", "constraints.txt"):
        (tmp_path / name).touch()
    usual = {
        "PATH": f"{programs}:{os.defpath}",
        "SYSTEM": "Linux",
        "NO_GPU": "1",
        "NO_TORCH_YET": "1",
        "INDEX_AWAY": "0",
    }
    ended = subprocess.run([tmp_path / "scripts/set-up-python", "install"], env=usual | machine, capture_output=True)
    assert (tmp_path / "asked").read_text().split() == asked
    assert (ended.returncode == 0, (tmp_path / ".venv/.installed").exists()) == (succeeds, succeeds)
