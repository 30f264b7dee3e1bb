import subprocess
import sys
import zipfile

from tests.deploy.compose import ROOT


def test_the_wheel_carries_every_file_of_the_package_and_nothing_else(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    (path,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(path) as wheel:
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
        (scripts,) = (wheel.read(name).decode() for name in wheel.namelist() if name.endswith("entry_points.txt"))
    files = (file for file in (ROOT / "rag_ingest_dagster").rglob("*") if file.is_file())
    assert packed == {str(file.relative_to(ROOT)) for file in files if "__pycache__" not in file.parts}
    for ending in ("orchestration/dagster.yaml", "migrations/versions/format_1.py", "sample/events.jsonl", ".html"):
        assert any(name.endswith(ending) for name in packed), ending
    assert "rag-ingest = rag_ingest_dagster.cli:main" in scripts
