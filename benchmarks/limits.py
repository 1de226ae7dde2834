"""The CPU time and memory that it takes to refuse an input just past, or far past, each stated limit."""

import json
import multiprocessing
import time
import zipfile
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from PIL import Image

from flakescope.app.model_exchange import imported
from flakescope.core.errors import FlakescopeError
from flakescope.core.model import Model
from flakescope.core.pictures import read_picture
from flakescope.core.settings import read_yaml
from flakescope.optics.materials import read_index
from flakescope.stream.messages import decode
from flakescope.training.datasets import read_data_set


def text(content: str) -> Callable[[Path], object]:
    return lambda file: file.write_text(content, encoding="utf-8")


def coco(segmentation: object, side: int = 12_000, times: int = 1) -> Callable[[Path], object]:
    images = [{"id": 1, "file_name": "a.png", "height": side, "width": side}]
    return text(json.dumps({"images": images, "annotations": [{"image_id": 1, "segmentation": segmentation}] * times}))


def archive(files: int, megabytes: int) -> Callable[[Path], object]:
    def write(file: Path) -> None:
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed:
            for number in range(files):
                with packed.open(f"{number}.onnx", "w") as member:
                    for _ in range(megabytes):
                        member.write(bytes(1_000_000))

    return write


def import_model(file: Path) -> None:
    with imported(file, Model(), None):
        pass


def receive(file: Path) -> None:
    decode([file.read_bytes()])


def cases() -> dict[str, tuple[Callable[[Path], object], Callable[[Path], object]]]:
    aliases = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    done = '{"version":1,"message":{"kind":"done","id":"a","analysis":{"terraces":[%s1]}}}'
    return {
        "picture of 169 megapixels": (lambda file: Image.new("1", (13_000, 13_000)).save(file, "PNG"), read_picture),
        "YAML of 2 MB": (text("#" * 2_000_000), read_yaml),
        "YAML nested 500,000 deep": (text("[" * 500_000), read_yaml),
        "YAML of 2^60 aliases": (text(aliases), read_yaml),
        "YAML of 200,000 values": (text("- 1\n" * 200_000), read_yaml),
        "table of 3 million lines": (text("wl,n,k\n" + "1,1,1\n" * 3_000_000), read_index),
        "table of a million columns": (text("a," * 1_000_000), read_index),
        "JSON nested a million deep": (text("[" * 1_000_000), read_data_set),
        "run of 10^15 pixels": (coco({"size": [12_000] * 2, "counts": [0, 10**15]}), read_data_set),
        "masks of 1.4 TB": (coco({"size": [12_000] * 2, "counts": [0, 12_000**2]}, times=10_000), read_data_set),
        "outline of 200,000 points": (coco([[1, 1] * 200_000]), read_data_set),
        "outline of 10^9 pixels": (coco([[0, 0, 40_000, 40_000] * 10_000]), read_data_set),
        "model of 100,000 files": (archive(100_000, 0), import_model),
        "model of 2.1 GB": (archive(3, 700), import_model),
        "header of 17 MB": (text(" " * 17_000_000), receive),
        "header nested a million deep": (text("[" * 1_000_000), receive),
        "header with 500,000 faults": (text(done % ("1," * 500_000)), receive),
    }


def refuse(read: Callable[[Path], object], file: Path, parent: Connection) -> None:
    parent.send(psutil.Process().memory_info().rss)
    start_s = time.process_time()
    try:
        read(file)
        outcome = "NOT REFUSED"
    except FlakescopeError as error:
        outcome = str(error).removeprefix(str(file)).strip(":, ")
    parent.send((time.process_time() - start_s, outcome))
    parent.recv()


def measure(read: Callable[[Path], object], file: Path) -> str:
    """In a new process, whose memory is sampled every millisecond."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    (child := context.Process(target=refuse, args=(read, file, theirs))).start()
    theirs.close()
    before = peak = ours.recv()
    watched, finished = psutil.Process(child.pid), False
    while not finished:
        finished, peak = ours.poll(0.001), max(peak, watched.memory_info().rss)
    seconds, outcome = ours.recv()
    ours.send(None)
    child.join()
    return f"{seconds:6.3f} s {(peak - before) / 1e6:5.0f} MB  {outcome[:90]}"


def main() -> None:
    with TemporaryDirectory() as scratch:
        Path(scratch, "a.png").touch()
        for name, (write, read) in cases().items():
            write(file := Path(scratch, "input"))
            print(f"{name:30}{measure(read, file)}", flush=True)


if __name__ == "__main__":
    main()
