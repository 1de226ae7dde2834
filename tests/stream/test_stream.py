"""A real dispatcher and real workers, on loopback ports of their own."""

import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import numpy as np
import pytest
import zmq

from flakescope.core.errors import FlakescopeError
from flakescope.core.model import Card, save_part
from flakescope.core.terrace import Analysis, Search
from flakescope.stream import messages
from flakescope.stream.access import ANY_LOCAL_PORT, Access, Keys, make_keys
from flakescope.stream.dispatcher import Dispatcher
from flakescope.stream.ledger import MAX_ATTEMPTS, AnalysisFailed
from flakescope.stream.link import Link
from flakescope.stream.local import LocalWorkers
from flakescope.stream.worker import BATCH, work

SEARCH = Search(material="graphene")
WAIT_S = 60


def model_in(folder, weight=1.0, size=1):
    return save_part(folder, "scout", {"weight": np.full(size, weight, np.float32)}, Card(), base=None)


@pytest.fixture
def dispatcher(tmp_path):
    with Dispatcher(model_in(tmp_path / "model"), [SEARCH], Access(ANY_LOCAL_PORT)) as dispatcher:
        yield dispatcher


def picture(level):
    return np.full((20, 30, 3), level, np.uint8)


def echo(search, model):
    """Reports each picture's level and the model's weight, in place of a substrate colour."""
    weight = float(model.tensors("scout")["weight"][-1])
    return lambda pictures, *_: [Analysis(substrate_rgb=(rgb.mean(), weight, len(pictures))) for rgb in pictures]


@contextmanager
def worker(address, prepare=echo, keys=None, at_hand=None, name="w"):
    stop = Event()
    with ThreadPoolExecutor(1) as thread:
        try:
            yield thread.submit(work, Access(address, keys), prepare, name, at_hand, stop)
        finally:
            stop.set()


def answers(futures):
    return [future.result(WAIT_S).substrate_rgb for future in futures]


def test_each_picture_gets_its_own_answer_and_waiting_ones_are_batched(dispatcher):
    def slow(search, model):
        return lambda pictures, *_: time.sleep(0.02) or echo(search, model)(pictures)

    futures = [dispatcher.submit(picture(level), SEARCH) for level in range(40)]
    with worker(dispatcher.address, slow):
        levels, _, batches = zip(*answers(futures), strict=True)
    assert levels == tuple(range(40))
    assert 1 < max(batches) <= BATCH


def test_a_worker_fetches_each_scans_model_and_never_uses_the_one_at_hand_instead(tmp_path):
    other, address = model_in(tmp_path / "other", 7), ANY_LOCAL_PORT
    large = model_in(tmp_path / "large", 2, size=messages.CHUNK_BYTES // 3)
    with Dispatcher(large, [SEARCH], Access(address)) as first, worker(first.address, at_hand=other):
        assert answers([first.submit(picture(0), SEARCH)])[0][1] == 2
        first.close()
        with Dispatcher(model_in(tmp_path / "next", 3), [SEARCH], Access(first.address)) as second:
            assert answers([second.submit(picture(0), SEARCH)])[0][1] == 3


@pytest.mark.parametrize("has_the_model", [True, False])
def test_only_a_download_takes_a_temporary_folder(dispatcher, tmp_path, monkeypatch, has_the_model):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    with worker(dispatcher.address, at_hand=model_in(tmp_path / "copy") if has_the_model else None):
        answers([dispatcher.submit(picture(0), SEARCH)])
        assert any(scratch.iterdir()) != has_the_model
    assert not any(scratch.iterdir())


def test_a_model_that_changed_after_it_was_hashed_is_refused(dispatcher, tmp_path):
    model_in(tmp_path / "model", 5)
    with worker(dispatcher.address) as running, pytest.raises(FlakescopeError, match="asks for model"):
        running.result(WAIT_S)


def test_a_picture_that_keeps_failing_is_given_up_and_the_rest_are_answered(dispatcher):
    tries = []

    def picky(search, model):
        def analyse(pictures, *_):
            if any(rgb.mean() == 3 for rgb in pictures):
                tries.append(len(pictures))
                raise ZeroDivisionError("three")
            return echo(search, model)(pictures)

        return analyse

    futures = [dispatcher.submit(picture(level), SEARCH) for level in range(8)]
    with worker(dispatcher.address, picky):
        with pytest.raises(AnalysisFailed, match="ZeroDivisionError: three"):
            futures.pop(3).result(WAIT_S)
        assert [level for level, *_ in answers(futures)] == [0, 1, 2, 4, 5, 6, 7]
    assert len(tries) == MAX_ATTEMPTS


def test_a_hung_worker_is_named_and_its_pictures_go_to_another(tmp_path):
    hung, noticed, release = [], Event(), Event()

    def on_hung(name):
        hung.append(name)
        noticed.set()

    def hang(search, model):
        return lambda pictures, *_: release.wait() and [Analysis()] * len(pictures)

    with Dispatcher(model_in(tmp_path / "model"), [SEARCH], Access(ANY_LOCAL_PORT), 1.5, on_hung) as dispatcher:
        futures = [dispatcher.submit(picture(level), SEARCH) for level in (1, 2, 3)]
        with (
            worker(dispatcher.address, hang, name="stuck"),
            worker(dispatcher.address, lambda *given: noticed.wait() and echo(*given)),
        ):
            try:
                assert [level for level, *_ in answers(futures)] == [1, 2, 3]
            finally:
                release.set()
    assert hung[0] == "stuck"


def test_malformed_messages_are_answered_and_the_stream_goes_on(dispatcher):
    junk = [[b"\xff"], [b"{}", b"", b""], messages.encode(messages.Ping()), [b'{"version": 9}']]
    junk.append(messages.encode(messages.Fetch(file="other.json", offset=0)))
    with zmq.Context() as context, context.socket(zmq.DEALER) as dealer:
        dealer.rcvtimeo = WAIT_S * 1000
        Access(dispatcher.address).connect(dealer)
        for frames in junk:
            dealer.send_multipart(frames)
            assert isinstance(messages.decode(dealer.recv_multipart())[0], messages.Rejected)
    with worker(dispatcher.address):
        assert answers([dispatcher.submit(picture(9), SEARCH)])[0][0] == 9
    assert dispatcher.rejected == len(junk)


def test_another_users_worker_is_refused_and_told_why(dispatcher, tmp_path):
    (tmp_path / ".flakescope" / "token").write_text("someone else's")
    with worker(dispatcher.address) as running, pytest.raises(FlakescopeError, match="as the user who runs the scan"):
        running.result(WAIT_S)
    assert dispatcher.workers == []


def test_keys_admit_their_worker_and_no_other(tmp_path):
    scanner_file, worker_file = make_keys(tmp_path / "keys")
    right, stranger = Keys.of("worker", worker_file), Keys.of("worker", make_keys(tmp_path / "others")[1])
    access = Access(ANY_LOCAL_PORT, Keys.of("scanner", scanner_file))
    with Dispatcher(model_in(tmp_path / "model"), [SEARCH], access) as dispatcher:
        for keys in (None, stranger, stranger.model_copy(update={"peer": right.peer})):
            with worker(dispatcher.address, keys=keys) as running, pytest.raises(FlakescopeError, match="refused"):
                running.result(WAIT_S)
        for address, keys in ((dispatcher.address, right), (dispatcher.local_address, None)):
            with worker(address, keys=keys):
                assert answers([dispatcher.submit(picture(4), SEARCH)])[0][0] == 4


def test_keys_are_not_overwritten_or_mixed_up(tmp_path):
    scanner_file, _ = make_keys(tmp_path)
    with pytest.raises(FlakescopeError, match="already has keys"):
        make_keys(tmp_path)
    with pytest.raises(FlakescopeError, match=r"use worker\.key"):
        Keys.of("worker", scanner_file)


@pytest.mark.parametrize("host", ["0.0.0.0", "*", "192.0.2.1", "gpu.invalid", "127.0.0.1.invalid"])
def test_an_address_beyond_this_computer_needs_keys(host):
    with pytest.raises(FlakescopeError, match="needs keys"):
        Access(f"tcp://{host}:7407")  # Only checks the text; no socket exists.


def test_a_port_that_was_asked_for_and_is_taken_is_an_error(dispatcher, tmp_path):
    with pytest.raises(FlakescopeError, match="cannot listen"):
        Dispatcher(model_in(tmp_path / "model"), [SEARCH], Access(dispatcher.address))


def test_a_local_worker_that_cannot_start_is_not_restarted_for_ever():
    workers = LocalWorkers(lambda name: [sys.executable, "-S", "-c", "raise SystemExit(3)"], count=1)
    with workers, pytest.raises(FlakescopeError, match="exit code 3"):
        while True:
            workers.tend(connected=[])
            time.sleep(0.02)


def test_a_local_worker_that_never_connects_is_not_waited_for_for_ever(monkeypatch):
    monkeypatch.setattr("flakescope.stream.local.START_PATIENCE_S", -1)
    with LocalWorkers(lambda name: [sys.executable, "-S", "-c", "input()"], count=1) as workers:
        with pytest.raises(FlakescopeError, match="firewall"):
            workers.tend(connected=[])
        workers.tend(connected=["local-1"])
        workers.tend(connected=[])


@pytest.mark.timeout(WAIT_S)
def test_a_scan_closes_though_its_worker_left_with_tiles_on_their_way(tmp_path):
    model, tile = model_in(tmp_path / "model"), np.zeros((1200, 1920, 3), np.uint8)
    for attempt in range(60):  # It is a race, lost about one time in ten.
        with Dispatcher(model, [SEARCH], Access(ANY_LOCAL_PORT)) as scan, Link(Access(scan.address)) as link:
            while not scan.workers:
                link.send(messages.Hello(name="w", model=model.hash, credit=8))
                time.sleep(0.002)
            futures = [scan.submit(tile, SEARCH) for _ in range(8)]
            time.sleep(attempt % 4 / 1000)
        assert not any(future.done() for future in futures)
