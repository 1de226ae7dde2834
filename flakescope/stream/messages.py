"""The wire format. A message is a JSON header, followed by one frame of raw bytes for a `Job` or a `Chunk`.

worker                      dispatcher
  Hello(model=None)    →
                       ←    Offer(model, files, searches)
  Fetch                →                                       only for a model that the worker lacks
                       ←    Chunk + bytes
  Hello(model, credit) →                                       again whenever it is idle
                       ←    Job + pixels                       at most `credit` unanswered
  Done or Failed       →
"""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, FailFast, Field, NonNegativeInt, PositiveInt, ValidationError

from flakescope.core.errors import FlakescopeError
from flakescope.core.pictures import MAX_PIXELS
from flakescope.core.terrace import Analysis, Rgb, Search, Terrace, Value

VERSION = 1
MAX_HEADER_BYTES = 16_000_000
MAX_PAYLOAD_BYTES = MAX_PIXELS * 6
MAX_CREDIT = 64
MAX_MODEL_FILES = 200
MAX_MODEL_FILE_BYTES = 4_000_000_000
MAX_TEXT = 500
MAX_LISTED_FAULTS = 1000
CHUNK_BYTES = 4_000_000

Text = Annotated[str, Field(max_length=MAX_TEXT)]
FileName = Annotated[str, Field(pattern=r"^\w[\w .+()-]{0,99}\.(safetensors|json|onnx)$")]
Buffer = bytes | memoryview


class Malformed(FlakescopeError):
    """A message that breaks the format or its limits."""


class WrongVersion(Malformed):
    pass


class Hello(Value):
    kind: Literal["hello"] = "hello"
    name: Text
    model: Text | None
    """The hash of the model that the worker has loaded."""
    credit: Annotated[int, Field(ge=1, le=MAX_CREDIT)]


class Offer(Value):
    kind: Literal["offer"] = "offer"
    model: Text
    file_bytes: Annotated[
        dict[FileName, Annotated[int, Field(ge=0, le=MAX_MODEL_FILE_BYTES)]], Field(max_length=MAX_MODEL_FILES)
    ]
    searches: Annotated[tuple[Search, ...], FailFast()]
    """What will be asked, so that a worker which cannot do it finds out before it takes a tile."""


class Fetch(Value):
    kind: Literal["fetch"] = "fetch"
    file: FileName
    offset: Annotated[int, Field(ge=0, le=MAX_MODEL_FILE_BYTES)]


class Chunk(Value):
    kind: Literal["chunk"] = "chunk"
    file: FileName
    offset: NonNegativeInt


class Job(Value):
    """One picture to analyse. Its pixels follow as rows of R, G, B, little-endian."""

    kind: Literal["job"] = "job"
    id: Text
    model: Text
    search: Search
    height: PositiveInt
    width: PositiveInt
    dtype: Literal["uint8", "uint16"]
    bit_depth: Annotated[int, Field(ge=8, le=16)] | None = None
    substrate_rgb: Rgb | None = None
    """The colour that the chip's other tiles have, which tells a flake that fills the picture from bare substrate."""
    earlier: Annotated[tuple[Terrace, ...], FailFast()] = ()
    """What was found before, if the picture is a stored one."""

    def picture(self, payload: Buffer) -> np.ndarray:
        """A view of the received bytes, not a copy."""
        if len(payload) != self.height * self.width * 3 * np.dtype(self.dtype).itemsize:
            raise Malformed(f"{len(payload):,} bytes are not {self.width}×{self.height} RGB pixels of {self.dtype}")
        return np.require(np.frombuffer(payload, self.dtype), requirements="A").reshape(self.height, self.width, 3)


class Done(Value):
    kind: Literal["done"] = "done"
    id: Text
    analysis: Analysis


class Failed(Value):
    kind: Literal["failed"] = "failed"
    id: Text
    reason: Text


class Ping(Value):
    """Needs no answer: sending it fails once the worker is gone."""

    kind: Literal["ping"] = "ping"


class Rejected(Value):
    kind: Literal["rejected"] = "rejected"
    reason: Text


Message = Hello | Offer | Fetch | Chunk | Job | Done | Failed | Ping | Rejected


class _Header(BaseModel):
    version: Literal[1]
    message: Annotated[Message, Field(discriminator="kind")]


def encode(message: Message, payload: np.ndarray | Buffer | None = None) -> list[Any]:
    header = b'{"version":%d,"message":%b}' % (VERSION, message.model_dump_json().encode())
    if len(header) > MAX_HEADER_BYTES:
        raise Malformed(f"the message has {len(header):,} bytes; the limit is {MAX_HEADER_BYTES:,}")
    return [header] if payload is None else [header, payload]


def decode(frames: Sequence[Buffer]) -> tuple[Message, Buffer]:
    """The message and its payload, which is empty for the kinds that have none."""
    if not 1 <= len(frames) <= 2 or len(frames[0]) > MAX_HEADER_BYTES:
        raise Malformed(f"a message is a header of at most {MAX_HEADER_BYTES:,} bytes, and at most one more frame")
    try:
        message = _Header.model_validate_json(bytes(frames[0])).message
    except ValidationError as error:
        if error.error_count() > MAX_LISTED_FAULTS:  # Listing them would take a kilobyte each.
            raise Malformed(f"the header has {error.error_count():,} faults") from None
        fault = error.errors(include_input=False)[0]
        if fault["loc"] == ("version",) and fault["type"] == "literal_error":
            raise WrongVersion("the scan and the worker run different versions of flakescope") from None
        raise Malformed(f"{'.'.join(map(str, fault['loc'])) or 'header'}: {fault['msg']}"[:MAX_TEXT]) from None
    if isinstance(message, Job | Chunk) != (len(frames) == 2):
        raise Malformed(f"a {message.kind} message with {len(frames)} frames")
    return message, frames[1] if len(frames) == 2 else b""
