"""A function names the stores that it uses. Only one that conducts several steps takes `Services`."""

import ast
from pathlib import Path

import rag_ingest_dagster


def takes_services(function):
    arguments = (each for each in ast.walk(function.args) if isinstance(each, ast.arg) and each.annotation)
    return any("Services" in ast.unparse(each.annotation) for each in arguments)


def test_at_most_a_hundred_functions_take_services():
    taking = [
        f"{path.stem}.{node.name}"
        for path in Path(rag_ingest_dagster.__file__).parent.rglob("*.py")
        if "Services" in (source := path.read_text())
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and takes_services(node)
    ]
    assert 0 < len(taking) <= 100, taking
