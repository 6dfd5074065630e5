"""Stands in for Vertex, untimed: echoes each instance with a prediction made from its value, shuffled."""

import json
import random
import zlib
from contextlib import ExitStack
from pathlib import Path

import orjson

from benchmarks.files.cases import Case

_FILE_BYTES = 64 * 2**20


def score(case: Case, shards: list[Path], folder: Path) -> None:
    chance = random.Random(0)
    embeddings = [
        ", ".join(repr(chance.gauss(0, 0.05)) for _ in range(case.embedding - 1)).encode() for _ in range(997)
    ]
    size = sum(shard.stat().st_size for shard in shards) * 3 // 2 + case.rows * case.embedding * 22
    count = max(2, size // _FILE_BYTES)
    paths = [folder / f"prediction.results-{number:05d}-of-{count:05d}" for number in range(count)]
    folder.mkdir(parents=True)
    with ExitStack() as stack:
        files = [stack.enter_context(path.open("wb")) for path in paths]
        for shard in shards:
            for line in shard.read_bytes().splitlines():
                chance.choice(files).write(_result(case, line, embeddings))
    for path in paths:
        lines = path.read_bytes().splitlines(keepends=True)
        chance.shuffle(lines)
        path.write_bytes(b"".join(lines))


def _result(case: Case, line: bytes, embeddings: list[bytes]) -> bytes:
    value = line.decode() if case.format == "txt" else orjson.loads(line)
    # Every captured echo is spelled so, however the instance was sent.
    line = json.dumps(value).encode()
    if isinstance(value, list):
        value = [float(item) if type(item) is int else item for item in value]
    elif isinstance(value, dict):
        value = {name: float(item) if type(item) is int else item for name, item in value.items()}
    respelled = orjson.dumps(value, option=orjson.OPT_SORT_KEYS)
    digest = zlib.crc32(respelled)
    prediction = repr(digest / 2**32).encode()
    if case.embedding:
        prediction = b"[%s, %s]" % (prediction, embeddings[digest % len(embeddings)])
    if case.respelled:
        return b'{"instance":%s,"prediction":%s}\n' % (respelled, prediction)
    return b'{"instance": %s, "prediction": %s}\n' % (line, prediction)
