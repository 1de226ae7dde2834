import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from shapely import box

from flakescope.core.terrace import Analysis, Search, Terrace
from flakescope.stream import messages
from flakescope.stream.messages import Done, Job, Malformed, Offer, Rejected, WrongVersion, decode, encode
from tests.fuzzing import damaged_bytes, damaged_values, survives

quick = settings(derandomize=True, deadline=None, max_examples=60)


def header(**message):
    return json.dumps({"version": 1, "message": message}).encode()


def job(height, width, dtype):
    return Job(id="a", model="m", search=Search(material="hbn", layers=(1, 4)), height=height, width=width, dtype=dtype)


@quick
@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from(["uint8", "uint16"]), st.integers(0, 3))
def test_a_picture_arrives_as_it_left_wherever_its_bytes_land(height, width, dtype, shift):
    rgb = np.random.default_rng(height).integers(0, np.iinfo(dtype).max, (height, width, 3), dtype)
    head, pixels = encode(job(height, width, dtype), rgb)
    received, payload = decode([head, memoryview(bytes(shift) + pixels.tobytes())[shift:]])
    assert received == job(height, width, dtype)
    assert np.array_equal(received.picture(payload), rgb)
    assert received.picture(payload).flags.aligned


def test_pixels_are_not_copied_on_either_side():
    rgb = np.zeros((4, 6, 3), np.uint8)
    head, pixels = encode(job(4, 6, "uint8"), rgb)
    received, payload = decode([head, memoryview(pixels).cast("B")])
    assert np.shares_memory(received.picture(payload), rgb)


def test_an_analysis_survives_with_its_holes():
    ring = box(0, 0, 9, 9).difference(box(3, 3, 5, 5))
    done = Done(id="a", analysis=Analysis(terraces=(Terrace(outline_px=ring, contrast=(-0.1, 0, 0), score=0.9),)))
    assert decode(encode(done))[0] == done


@pytest.mark.parametrize(
    "message",
    [
        job(2, 2, "uint8"),
        Offer(model="m", file_bytes={"scout.json": 9}, searches=[Search(material="hbn", thickness_nm="5-9")]),
        Done(id="a", analysis=Analysis(terraces=[Terrace(outline_px=box(0, 0, 9, 9), contrast=(0, 0, 0), score=1)])),
    ],
    ids=lambda message: message.kind,
)
def test_a_damaged_header_is_read_or_rejected_and_nothing_else(message):
    def read(head):
        try:
            received, pixels = decode([head, *payload])
        except Malformed as error:
            encode(Rejected(reason=str(error)))
        else:
            assert decode(encode(received, *payload))[0] == received
            assert not isinstance(received, Job) or received.picture(pixels).shape[2] == 3

    (head,), payload = encode(message), [bytes(12)] * isinstance(message, Job)
    survives(damaged_bytes(head) | damaged_values(json.loads(head)).map(lambda head: json.dumps(head).encode()), read)


@pytest.mark.parametrize(
    "frames",
    [
        [],
        [b""],
        [b"[" * 100_000],
        [b" " * (messages.MAX_HEADER_BYTES + 1)],
        [header(kind="dance")],
        [header(kind="ping"), b"pixels"],
        [header(kind="hello", name="w", model=None, credit=10**6)],
        [header(kind="fetch", file="../lab.json", offset=0)],
        [header(kind="done", id="a", analysis={"terraces": [{"outline_px": [], "contrast": [0, 0, 0], "score": 1}]})],
        encode(job(2, 2, "uint8")),
    ],
    ids=lambda frames: "",
)
def test_malformed_messages_are_rejected(frames):
    with pytest.raises(Malformed):
        decode(frames)


def test_pixels_must_fill_the_stated_shape():
    with pytest.raises(Malformed, match="not 3×2"):
        job(2, 3, "uint16").picture(bytes(18))


def test_another_version_is_named_as_the_cause():
    with pytest.raises(WrongVersion):
        decode([b'{"version": 2, "message": {"kind": "new"}}'])
