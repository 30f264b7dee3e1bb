"""Answers over gRPC as a Milvus server does, with Milvus Lite underneath to hold the rows.

`python -m tests.support.milvus_double FOLDER LITE_ADDRESS 2.5_ADDRESS 2.6_ADDRESS`

Each rule names the file of milvus-io/milvus that it follows. A test sets a server's limits through properties of its
own collection, and its access through the token.

    double.refuse       "METHOD CODE TIMES": that call fails so many times
    double.max_bytes    the most that a request or a query's answer may hold

The properties `double.strong_reads` and `double.weaker_reads` count a collection's searches and queries. On a server
each Strong one waits for a time tick.
"""

import base64
import re
import sys
import time
from collections import Counter
from functools import partial, wraps
from pathlib import Path

import grpc
from milvus_lite.adapter.grpc.servicer import MilvusServicer
from milvus_lite.exceptions import MilvusLiteError
from milvus_lite.schema.types import DataType
from pymilvus.grpc_gen import common_pb2 as common
from pymilvus.grpc_gen import milvus_pb2 as milvus
from pymilvus.grpc_gen import schema_pb2

from rag_ingest_dagster.local.lite.server import serve
from rag_ingest_dagster.local.lite.servicer import ColumnarServicer

# pkg/util/merr/errors.go
RATE_LIMIT, QUOTA, NO_COLLECTION, NOT_LOADED, NO_DATABASE, INVALID, TOO_LARGE = 8, 9, 100, 101, 800, 1100, 1102
ALIAS_EXISTS, UNEXPECTED = 1602, 65_535
# `oldCode` in pkg/util/merr/utils.go
LEGACY_CODES = {
    RATE_LIMIT: common.RateLimit,
    QUOTA: common.ForceDeny,
    NO_COLLECTION: common.CollectionNotExists,
    INVALID: common.IllegalArgument,
    700: common.IndexNotExist,
}
LITE_CODES = {1: UNEXPECTED, 6: INVALID}

# pkg/util/paramtable/quota_param.go and component_param.go
MAX_WINDOW, MAX_OUTPUT_BYTES, SECONDS_BETWEEN_FLUSHES = 16_384, 100 * 1024 * 1024, 10
MAX_FIELDS, MAX_NAME, MAX_VARCHAR, MAX_CAPACITY, MAX_JSON = 64, 255, 65_535, 4096, 65_536
# proxy.grpc.serverMaxRecvSize in configs/milvus.yaml
MAX_REQUEST_BYTES = 64 * 1024 * 1024

WRONG_TOKEN, READER_TOKEN, GUEST_TOKEN = "root:wrong", "reader:secret", "guest:secret"


class Refusal(Exception):
    def __init__(self, code, reason, legacy=None):
        legacy = LEGACY_CODES.get(code, common.UnexpectedError) if legacy is None else legacy
        self.status = common.Status(code=code, error_code=legacy, reason=reason)


def refuse_if(condition, code, reason):
    if condition:
        raise Refusal(code, reason)


def as_parsed(expression):
    """`convertHanToASCII` and `formatUnicode` in internal/parser/planparserv2/utils.go, and the escapes of Plan.g4."""
    if set(re.findall(r"\\(.)", expression)) <= set("\\ntrf\"'"):
        return re.sub("[\U00020000-\U0002a6df]", lambda han: chr(ord(han[0]) & 0xFFFF), expression)
    return re.sub(r"\\U([0-9a-f]{8})|\\.", lambda each: chr(int(each[1], 16)) if each[1] else each[0], expression)


class WholeStatistics:
    """A collection whose BM25 counts every row, whatever the filter: internal/querynodev2/delegator/idf_oracle.go."""

    def __init__(self, collection):
        self._collection = collection

    def __getattr__(self, name):
        return getattr(self._collection, name)

    def rank(self, queries, limit, field, metric, **scope):
        whole = self._collection
        if metric != "BM25":
            return whole.rank(queries, limit, field, metric, **scope)
        chosen = set(whole.places(scope.get("expr"), scope.get("partition_names"), None, None, by_key=False))
        rankings = whole.rank(queries, whole.num_entities, field, metric)
        return [[each for each in ranking if each[0] in chosen][:limit] for ranking in rankings]


class ServerServicer(ColumnarServicer):
    def __init__(self, database, version):
        super().__init__(database)
        self._version = version
        self._levels, self._never_loaded, self._flushed, self._refused = {}, set(), {}, Counter()
        self._reads = Counter()
        for method in milvus.DESCRIPTOR.services_by_name["MilvusService"].methods:
            if method.name in vars(MilvusServicer):
                setattr(self, method.name, self._intercepted(method))

    def _intercepted(self, method):
        answer, kind = getattr(self, method.name), getattr(milvus, method.output_type.name, None)

        @wraps(answer)
        def intercept(request, context):
            self._admit(method.name, request, context)
            try:
                self._limit(method.name, request, context)
                response = answer(request, context)
            except Refusal as refusal:
                return kind(status=refusal.status) if kind else refusal.status
            status = response.status if kind else response
            if status.code:
                status.CopyFrom(Refusal(LITE_CODES.get(status.code, status.code), status.reason).status)
            return response

        return intercept

    def _admit(self, method, request, context):
        token = base64.b64decode(dict(context.invocation_metadata()).get("authorization", "")).decode()
        # internal/proxy/authentication_interceptor.go
        if token == WRONG_TOKEN:
            context.abort(grpc.StatusCode.UNAUTHENTICATED, "auth check failure")
        # internal/proxy/privilege_interceptor.go
        foreign = not getattr(request, "collection_name", "rag_").startswith("rag_")
        if (token == READER_TOKEN and method in ("Upsert", "Delete")) or (token == GUEST_TOKEN and foreign):
            denial = f"Privilege{method}: permission deny to {token.partition(':')[0]} in the `default` database"
            context.abort(grpc.StatusCode.PERMISSION_DENIED, denial)

    def _limit(self, method, request, context):
        """internal/proxy/rate_limit_interceptor.go answers with a status, and gRPC itself bounds a request."""
        if method not in ("Upsert", "Delete", "Search", "Query"):
            return
        properties = self._collection(request, context).schema.properties
        if (rule := properties.get("double.refuse", "")).startswith(method):
            _, code, times = rule.split()
            self._refused[request.collection_name, rule] += 1
            refuse_if(self._refused[request.collection_name, rule] <= int(times), int(code), "a secret")
        if method == "Upsert" and request.ByteSize() > int(properties.get("double.max_bytes", MAX_REQUEST_BYTES)):
            context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "grpc: received message larger than max")

    def _collection(self, request, context):
        try:
            return self._get_collection(request, context)
        except MilvusLiteError:
            raise Refusal(NO_COLLECTION, "collection not found") from None

    def _readable(self, request, context):
        collection = self._collection(request, context)
        # `checkLoadStatus` in internal/querycoordv2/utils/util.go
        unloaded = collection.name in self._never_loaded or collection.load_state != "loaded"
        refuse_if(unloaded, NOT_LOADED, "collection not loaded")
        # internal/proxy/task_query.go
        by_default = getattr(request, "use_default_consistency", False)
        level = self._levels.get(collection.name, common.Strong) if by_default else request.consistency_level
        if isinstance(request, milvus.DeleteRequest):
            # What a weaker level would miss cannot be known here.
            refuse_if(level != common.Strong, UNEXPECTED, "only a Strong delete is sure to see the write before it")
        else:
            self._reads[collection.name, "strong" if level == common.Strong else "weaker"] += 1
        # `translateOutputFields` in internal/proxy/util.go
        made = {name for function in collection.schema.functions for name in function.output_field_names}
        refuse_if(made & set(getattr(request, "output_fields", ())), UNEXPECTED, "not allowed to retrieve raw data")
        return collection

    def Connect(self, request, context):
        known = self._database_name(request, context) in self._db.list_databases()
        refuse_if(not known, NO_DATABASE, "database not found")
        return super().Connect(request, context)

    def GetVersion(self, request, context):
        return milvus.GetVersionResponse(version=self._version)

    def CreateCollection(self, request, context):
        """`createCollectionTask` in internal/proxy/task.go"""
        fields = schema_pb2.CollectionSchema.FromString(request.schema).fields
        refuse_if(len(fields) > MAX_FIELDS or len(request.collection_name) > MAX_NAME, INVALID, "over a limit")
        for field in fields:
            sizes = {each.key: int(each.value) for each in field.type_params if each.key.startswith("max_")}
            too_large = sizes.get("max_length", 0) > MAX_VARCHAR or sizes.get("max_capacity", 0) > MAX_CAPACITY
            refuse_if(too_large, INVALID, f"{field.name} is too large")
            refuse_if(field.nullable and (field.is_primary_key or field.is_partition_key), INVALID, "a nullable key")
        self._levels[request.collection_name] = request.consistency_level
        self._never_loaded.add(request.collection_name)
        return super().CreateCollection(request, context)

    def DescribeCollection(self, request, context):
        response = super().DescribeCollection(request, context)
        if response.status.code == NO_COLLECTION:
            reason = f"can't find collection[database=default][collection={request.collection_name}]"
            if self._version.startswith("2.5"):
                # `describeCollectionTask` in internal/proxy/task.go
                raise Refusal(NO_COLLECTION, reason, common.UnexpectedError)
            # internal/proxy/service_provider.go
            raise Refusal(0, reason, common.CollectionNotExists)
        # Both give back the name that was asked for, even an alias's.
        response.collection_name = request.collection_name
        for kind in ("strong", "weaker"):
            response.properties.add(key=f"double.{kind}_reads", value=str(self._reads[request.collection_name, kind]))
        return response

    def DropCollection(self, request, context):
        """internal/rootcoord/drop_collection_task.go"""
        name = request.collection_name
        refuse_if(self._db.resolve_collection_name(name) != name, UNEXPECTED, "cannot drop the collection via alias")
        aliases = super().ListAliases(milvus.ListAliasesRequest(collection_name=name), context).aliases
        refuse_if(aliases, UNEXPECTED, "unable to drop the collection because it has associated aliases")
        return super().DropCollection(request, context)

    def CreateAlias(self, request, context):
        """internal/rootcoord/meta_table.go"""
        target = self._db.resolve_collection_name(request.alias)
        if target == request.collection_name:
            return common.Status()
        refuse_if(target != request.alias, ALIAS_EXISTS, "alias exists and already aliased to another collection")
        return super().CreateAlias(request, context)

    def CreateIndex(self, request, context):
        """internal/proxy/task_index.go"""
        options = {each.key: each.value for each in request.extra_params if each.value != "{}"}
        if options.get("index_type") == "AUTOINDEX":
            refuse_if(options.keys() - {"index_type", "metric_type"}, UNEXPECTED, "only metric type can be passed")
        return super().CreateIndex(request, context)

    def DropIndex(self, request, context):
        # Lite would drop them all.
        request.field_name = request.index_name
        return super().DropIndex(request, context)

    def LoadCollection(self, request, context):
        """`loadCollectionTask` in internal/proxy/task.go"""
        collection = self._collection(request, context)
        for field in collection.schema.fields:
            is_vector = field.dtype in (DataType.FLOAT_VECTOR, DataType.SPARSE_FLOAT_VECTOR)
            refuse_if(is_vector and not collection.has_index(field.name), UNEXPECTED, "there is no vector index")
        self._never_loaded.discard(collection.name)
        return super().LoadCollection(request, context)

    def GetLoadState(self, request, context):
        if request.collection_name in self._never_loaded:
            return milvus.GetLoadStateResponse(state=common.LoadStateNotLoad)
        return super().GetLoadState(request, context)

    def Flush(self, request, context):
        """quotaAndLimits.flushRate.collection.max"""
        for name in request.collection_names:
            waited = time.monotonic() - self._flushed.get(name, -SECONDS_BETWEEN_FLUSHES)
            refuse_if(waited < SECONDS_BETWEEN_FLUSHES, RATE_LIMIT, "rate limit exceeded")
            self._flushed[name] = time.monotonic()
        return super().Flush(request, context)

    def Upsert(self, request, context):
        fields = {field.name: field for field in self._collection(request, context).schema.fields}
        for column in request.fields_data:
            field, strings = fields[column.field_name], column.scalars.string_data.data
            # internal/proxy/task_upsert.go
            refuse_if(field.is_primary and len(set(strings)) < len(strings), INVALID, "duplicate primary keys")
            # internal/proxy/validate_util.go, where a length is in bytes, and a null has no place in the data.
            texts = [*strings, *(text for row in column.scalars.array_data.data for text in row.string_data.data)]
            longest = max(map(len, map(str.encode, texts)), default=0)
            refuse_if(longest > (field.max_length or MAX_VARCHAR), INVALID, f"{field.name} exceeds max length")
            longest = max(map(len, column.scalars.json_data.data), default=0)
            refuse_if(longest > MAX_JSON, INVALID, f"the length of json field {field.name} exceeds max length")
            flags = request.num_rows if field.nullable or field.default_value is not None else 0
            refuse_if(len(column.valid_data) != flags, INVALID, f"the length of valid_data of {field.name} is wrong")
            refuse_if(flags and len(strings) > sum(column.valid_data), INVALID, "more values than valid rows")
            # Issue 50542: a segment that begins with no BM25 words can bring a server down at each start.
            wordless = field.name == "keywords" and not all(re.search(r"[^\W_]", text) for text in strings)
            refuse_if(wordless, UNEXPECTED, "assignment to entry in nil map")
        return super().Upsert(request, context)

    def Delete(self, request, context):
        """internal/proxy/task_delete.go: any filter but a list of keys is run as a query first."""
        request.expr = as_parsed(request.expr)
        if not re.match(rf"{self._collection(request, context).pk_field} in \[", request.expr):
            self._readable(request, context)
        response = super().Delete(request, context)
        response.ClearField("IDs")
        return response

    def Query(self, request, context):
        """internal/proxy/task_query.go"""
        collection = self._readable(request, context)
        options = {each.key: each.value for each in request.query_params}
        if "limit" in options:
            window = int(options.get("offset", 0)) + int(options["limit"])
            refuse_if(not 0 < window <= MAX_WINDOW, UNEXPECTED, "invalid max query result window")
        elif list(request.output_fields) != ["count(*)"]:
            refuse_if(not request.expr, INVALID, "empty expression should be used with limit")
        request.expr = as_parsed(request.expr)
        response = super().Query(request, context)
        most = int(collection.schema.properties.get("double.max_bytes", MAX_OUTPUT_BYTES))
        refuse_if(response.ByteSize() > most, UNEXPECTED, f"query results exceed the maxOutputSize Limit {most}")
        return response

    def _search(self, collection, request):
        return super()._search(WholeStatistics(collection), request)

    def Search(self, request, context):
        collection = self._readable(request, context)
        options = {each.key: each.value for each in request.search_params}
        # `validateLimit` in internal/proxy/util.go
        refuse_if(not 0 < int(options.get("offset", 0)) + int(options["topk"]) <= MAX_WINDOW, UNEXPECTED, "topk")
        by_words = options.get("anns_field") == "sparse"
        # Mended in 2.5 by pull request 41503, of April 2025.
        if by_words and self._version.startswith("2.5"):
            refuse_if(not collection.num_entities, UNEXPECTED, "Invalid sparse row: NaN or Inf value")
        request.dsl = as_parsed(request.dsl)
        response = super().Search(request, context)
        if by_words:
            response.results.scores[:] = [abs(score) for score in response.results.scores]
        return response


if __name__ == "__main__":
    kinds = (ColumnarServicer, partial(ServerServicer, version="2.5.10"), partial(ServerServicer, version="2.6.4"))
    serve(Path(sys.argv[1]), dict(zip(sys.argv[2:], kinds, strict=True)))
