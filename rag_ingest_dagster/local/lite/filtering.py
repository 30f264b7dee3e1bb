"""Which rows of a block meet a filter.

Comparisons of text with given values, as of a team or of documents, are looked up. Lite evaluates the rest, on only
the rows that are still in question.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
from milvus_lite.analyzer.protocol import Analyzer
from milvus_lite.analyzer.standard import StandardAnalyzer
from milvus_lite.search.filter import CompiledExpr, evaluate_mask
from milvus_lite.search.filter.ast import And, CmpOp, Expr, FieldRef, InOp, LikeOp, Not, Or, StringLit
from milvus_lite.search.filter.tokens import Token, TokenKind, _read_string
from numpy.typing import NDArray

from rag_ingest_dagster.local.lite.blocks import Block, Mask
from rag_ingest_dagster.local.lite.words import terms_of

Narrowing = Callable[[Block, Mask], Mask]
"""Gives those rows of the mask that meet a condition."""

_FEW_ROWS = 1 / 8
_WHOLE_WORD = re.compile(r"(?<= )[^ %_\\]+(?= )")
_PLAIN_STRING = re.compile(r'"([^"\\\r\n]*)"')


def narrowing(condition: CompiledExpr, schema: pa.Schema, indexed: Mapping[str, tuple[str, Analyzer]]) -> Narrowing:
    """`indexed` has, for each column that BM25 reads, the column of its terms and their analyzer."""
    node = condition.ast
    # Under `and` and `or`, a comparison with null may be taken for false. Under `not` it may not.
    if isinstance(node, And | Or):
        parts = [narrowing(replace(condition, ast=each), schema, indexed) for each in node.operands]
        return partial(_all if isinstance(node, And) else _any, parts)
    if lookup := _lookup(node, schema):
        return partial(_holding, *lookup, True)
    if isinstance(node, Not) and (lookup := _lookup(node.operand, schema)) and not schema.field(lookup[0]).nullable:
        return partial(_holding, *lookup, False)
    columns = [name for name in schema.names if name in condition.fields or name in ("_seq", "$meta")]
    evaluated = partial(_evaluated, condition, columns)
    if isinstance(node, LikeOp) and isinstance(node.value, FieldRef) and node.value.name in indexed:
        # Reading all text for a phrase takes ten times as long as a search, so only rows with its words are read.
        column, analyzer = indexed[node.value.name]
        words = _WHOLE_WORD.findall(node.pattern.value) if isinstance(analyzer, StandardAnalyzer) else []
        return partial(_all, [partial(_with_terms, column, terms_of(" ".join(words), analyzer)), evaluated])
    return evaluated


def read_string(source: str, start: int) -> tuple[Token, int]:
    """Stands in for Lite's, which goes a character at a time through the hundreds of ids in a trim."""
    if not (plain := _PLAIN_STRING.match(source, start)):
        return _read_string(source, start)
    return Token(TokenKind.STRING, plain[0], start, value=plain[1]), len(plain[0])


def _lookup(node: Expr, schema: pa.Schema) -> tuple[str, list[str]] | None:
    if isinstance(node, CmpOp) and node.op == "==":
        field, values = node.left, (node.right,)
    elif isinstance(node, InOp) and not node.negate:
        field, values = node.field, node.values.elements
    else:
        return None
    is_text = (
        isinstance(field, FieldRef) and field.name in schema.names and schema.field(field.name).type == pa.string()
    )
    if is_text and all(isinstance(each, StringLit) for each in values):
        return field.name, [each.value for each in values]
    return None


def _holding(column: str, values: list[str], wanted: bool, block: Block, mask: Mask) -> Mask:
    return mask & (block.holding(column, values) == wanted)


def _with_terms(column: str, terms: NDArray[np.uint32], block: Block, mask: Mask) -> Mask:
    _, rows, _ = block.postings(column).find(terms, mask)
    return mask & (np.bincount(rows, minlength=len(mask)) == len(terms))


def _all(parts: list[Narrowing], block: Block, mask: Mask) -> Mask:
    for part in parts:
        if not (mask := part(block, mask)).any():
            break
    return mask


def _any(parts: list[Narrowing], block: Block, mask: Mask) -> Mask:
    met = np.zeros_like(mask)
    for part in parts:
        if (rest := mask & ~met).any():
            met |= part(block, rest)
    return met


def _evaluated(condition: CompiledExpr, columns: list[str], block: Block, mask: Mask) -> Mask:
    batch = block.batch.select(columns)
    if np.count_nonzero(mask) > _FEW_ROWS * len(mask):
        return mask & evaluate_mask(condition, pa.Table.from_batches([batch]))
    met, rows = np.zeros_like(mask), np.flatnonzero(mask)
    met[rows] = evaluate_mask(condition, pa.Table.from_batches([batch.take(rows)]))
    return met
