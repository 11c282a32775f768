"""Stands before a real cache server, and adds what that one lacks: TLS, credentials and limits.

Its argument is a JSON object. It prints its port, and ends with its standard input.
"""

import glob
import json
import os
import sys
from concurrent import futures

import grpc

wanted = json.loads(sys.argv[1])
server = grpc.insecure_channel(wanted["server"], options=[("grpc.enable_http_proxy", 0)])
# Appended to the server's capabilities, this sets `max_batch_total_size_bytes` to 2 ** 14.
BATCH_LIMIT, BATCH_FIELD = 2**14, bytes([0x0A, 4, 0x20, 0x80, 0x80, 0x01])


def admit(method, context):
    given = dict(context.invocation_metadata()).get("authorization")
    if "token" in wanted and given not in (wanted["token"], wanted["reader"]):
        context.abort(grpc.StatusCode.UNAUTHENTICATED, f"unknown token {given}")
    if given and given == wanted.get("reader") and ("Update" in method or "Write" in method):
        context.abort(grpc.StatusCode.PERMISSION_DENIED, "this token only reads")


def checked(method, message, context):
    if wanted.get("small_batches") and "Batch" in method and len(message) > BATCH_LIMIT:
        context.abort(grpc.StatusCode.INVALID_ARGUMENT, "the batch is too large")
    return message


def forward(method, requests, context):
    admit(method, context)
    try:
        for answer in server.stream_stream(method)(iter([checked(method, one, context) for one in requests])):
            if method.endswith("/GetCapabilities") and wanted.get("small_batches"):
                answer += BATCH_FIELD
            # The server checks a result's blobs when it gives the result, so they can only go after that.
            if method.endswith("/GetActionResult") and "evict" in wanted:
                for blob in glob.glob(wanted["evict"]):
                    os.remove(blob)
            yield checked(method, answer, context)
    except grpc.RpcError as error:
        context.abort(error.code(), error.details())


class Everything(grpc.GenericRpcHandler):
    def service(self, call):
        return grpc.stream_stream_rpc_method_handler(lambda requests, context: forward(call.method, requests, context))


gateway = grpc.server(futures.ThreadPoolExecutor(32), handlers=[Everything()])
if "key" in wanted:
    with open(wanted["key"], "rb") as key, open(wanted["certificate"], "rb") as certificate:
        port = gateway.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([(key.read(), certificate.read())]))
else:
    port = gateway.add_insecure_port("127.0.0.1:0")
gateway.start()
print(port, flush=True)
sys.stdin.read()
