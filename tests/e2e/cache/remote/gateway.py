"""Stands before a real server, and adds what that one lacks: TLS, credentials, limits, zstd, faults and resumed writes.

Its argument is a JSON object. It prints its port, and ends with its standard input.

`faults` has a list for each method, of which each call takes the next. A fault has a `code`, and may have
- `delay`: the seconds that its RetryInfo asks for. The method refuses all calls until then;
- `blob`: it befalls the first blob of a batch, and not the call;
- `after`: it comes after so many bytes of a Read, or messages of a Write or an execution. Past the last message, the
  write is complete.

With `evict_inputs`, the files that match it are removed before each of the first `evictions` executions. With `queues`,
no action ever leaves the queue.

`log` gets a line for each call: the method, and the offset of a stream or the number of blobs in a batch.
"""

import glob
import itertools
import json
import os
import subprocess
import sys
import time
from concurrent import futures

import grpc

wanted = json.loads(sys.argv[1])
server = grpc.insecure_channel(wanted["server"], options=[("grpc.enable_http_proxy", 0)])
# Appended to the server's capabilities, this sets `max_batch_total_size_bytes` to 2 ** 14.
BATCH_LIMIT, BATCH_FIELD = 2**14, bytes([0x0A, 4, 0x20, 0x80, 0x80, 0x01])
# And this adds zstd to `supported_compressors` and `supported_batch_update_compressors`.
ZSTD_FIELDS = bytes([0x0A, 4, 0x30, 1, 0x38, 1])
# The number of `digest_function` in each request that has it. A server may have another default than SHA-256.
DIGEST_FUNCTION_FIELDS = {
    "FindMissingBlobs": 3, "BatchUpdateBlobs": 5, "BatchReadBlobs": 4, "GetActionResult": 6, "UpdateActionResult": 5, "Execute": 9
}
faults = {name: iter(listed) for name, listed in wanted.get("faults", {}).items()}
log = open(wanted["log"], "wb", buffering=0)
# When each method takes calls again, the messages of each unfinished write, and the names of the finished ones.
due, begun, complete = {}, {}, set()
kept = []


def varint(number):
    return bytes([number & 127 | 128]) + varint(number >> 7) if number > 127 else bytes([number])


def encode(*fields):
    """A protobuf message, from pairs of a field's number and its integer or bytes."""
    return b"".join(
        varint(tag << 3) + varint(value) if isinstance(value, int) else varint(tag << 3 | 2) + varint(len(value)) + value
        for tag, value in fields
    )


def decode(message):
    fields, at = [], 0

    def number():
        nonlocal at
        byte, at = message[at], at + 1
        return byte & 127 | number() << 7 if byte > 127 else byte

    while at < len(message):
        key, value = number(), number()
        if key & 2:
            value, at = message[at : at + value], at + value
        fields.append((key >> 3, value))
    return fields


def field(message, tag, default=0):
    return dict(decode(message)).get(tag, default)


def status(name, fault):
    """The fault as a google.rpc.Status."""
    fields = [(1, grpc.StatusCode[fault["code"]].value[0]), (2, b"on purpose")]
    if "delay" in fault:
        due[name] = time.monotonic() + fault["delay"]
        info = encode((1, encode((1, fault["delay"]))))
        fields.append((3, encode((1, b"type.googleapis.com/google.rpc.RetryInfo"), (2, info))))
    return encode(*fields)


def fail(name, fault, context):
    context.set_trailing_metadata([("grpc-status-details-bin", status(name, fault))])
    context.abort(grpc.StatusCode[fault["code"]], "on purpose")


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
    try:
        for answer in server.stream_stream(method)(iter([checked(method, one, context) for one in requests])):
            if method.endswith("/GetCapabilities") and wanted.get("small_batches"):
                answer += BATCH_FIELD
            if method.endswith("/GetCapabilities") and wanted.get("zstd"):
                answer += ZSTD_FIELDS
            # The server checks a result's blobs when it gives the result, so they can only go after that.
            if method.endswith("/GetActionResult") and "evict" in wanted:
                for blob in glob.glob(wanted["evict"]):
                    if os.path.basename(blob).encode() in answer:
                        os.remove(blob)
            yield checked(method, answer, context)
    except grpc.RpcError as error:
        context.abort(error.code(), error.details())


def committed(resource):
    return sum(len(field(message, 10, b"")) for message in begun[resource])


def write(method, requests, fault, context):
    resource, after = field(requests[0], 1), fault.get("after", len(requests) + 1)
    messages = begun.setdefault(resource, [])
    if field(requests[0], 2) != committed(resource):
        context.abort(grpc.StatusCode.INVALID_ARGUMENT, "the offset is not the committed size")
    if after <= len(requests):
        # The data is kept, and `finish_write` is lost.
        messages += [encode(*(pair for pair in decode(one) if pair[0] != 3)) for one in requests[:after]]
        return []
    messages += requests
    answers = list(forward(method, messages, context))
    complete.add(resource)
    return answers


def unpacked(data):
    return subprocess.run(["zstd", "-d"], input=data, stdout=subprocess.PIPE, check=True).stdout


def write_compressed(method, requests, context):
    data = b""
    for message in requests:
        if field(message, 2) != len(data):
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "the offset is not that of the compressed bytes")
        data += field(message, 10, b"")
    resource, plain = field(requests[0], 1).replace(b"compressed-blobs/zstd", b"blobs"), unpacked(data)
    parts = [(at, plain[at : at + 2**20]) for at in range(0, len(plain), 2**20)]
    messages = [encode((1, resource), (2, at), (3, at + len(part) == len(plain)), (10, part)) for at, part in parts]
    list(forward(method, messages, context))
    return encode((1, len(data)))


def plain_blob(blob):
    return encode((1, field(blob, 1)), (2, unpacked(field(blob, 2)))) if field(blob, 3) else blob


def answer(method, requests, context):
    admit(method, context)
    name, requests = method.rsplit("/", 1)[1], list(requests)
    fields = decode(requests[0])
    blobs = [value for tag, value in fields if tag == 2]
    measure = len(blobs) if "Batch" in name else field(requests[0], 2) if name in ("Read", "Write") else 0
    log.write(f"{name} {measure}\n".encode())
    if name in DIGEST_FUNCTION_FIELDS and field(requests[0], DIGEST_FUNCTION_FIELDS[name]) != 1:
        context.abort(grpc.StatusCode.UNIMPLEMENTED, "the request does not name SHA-256 as its digest function")
    if time.monotonic() < due.get(name, 0):
        context.abort(grpc.StatusCode.FAILED_PRECONDITION, "the retry came early")
    fault = next(faults.get(name, iter([])), {})

    if name == "Execute" and wanted.get("evictions", 0) > 0:
        wanted["evictions"] -= 1
        for blob in glob.glob(wanted["evict_inputs"]):
            os.remove(blob)
    if name == "BatchUpdateBlobs" and wanted.get("zstd"):
        requests = [encode(*((tag, plain_blob(value) if tag == 2 else value) for tag, value in fields))]

    if name == "Execute" and wanted.get("queues"):
        stage = encode((1, b"type.googleapis.com/build.bazel.remote.execution.v2.ExecuteOperationMetadata"), (2, encode((1, 2))))
        yield encode((1, b"for-ever"), (2, stage))
        while context.is_active():
            time.sleep(0.05)
    elif name == "Write" and b"/compressed-blobs/" in field(requests[0], 1):
        yield write_compressed(method, requests, context)
    elif "blob" in fault:
        fields.remove((2, blobs[0]))
        digest, tag = (field(blobs[0], 1), 2) if "Update" in name else (blobs[0], 3)
        others = b"".join(forward(method, [encode(*fields)], context))
        yield others + encode((1, encode((1, digest), (tag, status(name, fault)))))
        return
    elif fault and "after" not in fault:
        pass
    elif name == "Write":
        answers = write(method, requests, fault, context)
        yield from [] if fault else answers
    elif name == "QueryWriteStatus":
        resource = field(requests[0], 1)
        if resource not in begun:
            context.abort(grpc.StatusCode.NOT_FOUND, "no such write")
        yield encode((1, committed(resource)), (2, resource in complete))
    elif fault and name in ("Execute", "WaitExecution"):
        # The server still has a client, as it would behind a proxy.
        answers = forward(method, requests, context)
        kept.append(answers)
        yield from itertools.islice(answers, fault["after"])
    elif fault:
        data = b"".join(field(part, 10, b"") for part in forward(method, requests, context))
        yield encode((10, data[: fault["after"]]))
    else:
        yield from forward(method, requests, context)
    if fault:
        fail(name, fault, context)


class Everything(grpc.GenericRpcHandler):
    def service(self, call):
        return grpc.stream_stream_rpc_method_handler(lambda requests, context: answer(call.method, requests, context))


gateway = grpc.server(futures.ThreadPoolExecutor(32), handlers=[Everything()])
if "key" in wanted:
    with open(wanted["key"], "rb") as key, open(wanted["certificate"], "rb") as certificate:
        clients = open(wanted["clients"], "rb").read() if "clients" in wanted else None
        credentials = grpc.ssl_server_credentials([(key.read(), certificate.read())], clients, clients is not None)
        port = gateway.add_secure_port("127.0.0.1:0", credentials)
else:
    port = gateway.add_insecure_port("127.0.0.1:0")
gateway.start()
print(port, flush=True)
sys.stdin.read()
