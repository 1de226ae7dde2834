"""The MaskTerial paper's few-shot experiment, on one of its data sets."""

import json
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from flakescope.app.evaluate import Report, compare_all
from flakescope.app.train_classifier import train_classifier
from flakescope.core.files import read_json, write_atomically
from flakescope.core.model import Model
from flakescope.core.terrace import Search
from flakescope.training.datasets import DataSet, read_data_set
from flakescope.training.evaluation import scores
from flakescope.training.maskterial.recipe import choose_preset
from flakescope.training.maskterial.trainer import Job, fine_tune
from flakescope.vision.classifiers import METHODS
from flakescope.vision.detector import Detector

MAX_SCORES_BYTES = 1_000_000


@dataclass(frozen=True)
class FewShot:
    """Each finished run leaves its scores in `folder`, and is not repeated."""

    data: Path
    search: Search
    base: Model
    folder: Path
    steps: int | None
    device: str
    report: Report

    def rows(self, test: DataSet, shots: Sequence[int], runs: int) -> Iterator[dict[str, Any]]:
        """For each number of shots and each classifier: class-aware AP50 over the runs."""
        for count in shots:
            results = [self._remembered(test, count, run) for run in range(runs)]
            for method in METHODS:
                aware, agnostic = ([r[method][name] or 0 for r in results] for name in ("ap50_by_layers", "ap50"))
                yield {
                    "shots": count,
                    "classifier": method,
                    "runs": runs,
                    "ap50_by_layers": float(np.mean(aware)),
                    "deviation": float(np.std(aware)),
                    "ap50": float(np.mean(agnostic)),
                }

    def _remembered(self, test: DataSet, shots: int, run: int) -> dict[str, Any]:
        file = self.folder / self.data.resolve().name / f"{shots}-shot-run-{run}.json"
        inputs = f"{self.base.hash} {self.steps} {test.fingerprint} {self.search!r}"
        if not file.exists() or read_json(file, MAX_SCORES_BYTES).get("inputs") != inputs:
            self.report(f"{self.data.name}: {shots} shots, run {run}")
            result = {"inputs": inputs} | self._run(test, shots, run, file.with_suffix(""))
            write_atomically(file, json.dumps(result, indent=2).encode())
        return read_json(file, MAX_SCORES_BYTES)

    def _run(self, test: DataSet, shots: int, run: int, out: Path) -> dict[str, Any]:
        train = read_data_set(self.data, "train", shots, run)
        preset = choose_preset(None, self.base)[0].overridden(self.steps, None, run)
        fine_tune(train, preset, Job(out, self.base, device=self.device, report=self.report))
        result: dict[str, Any] = {}
        for method in METHODS:
            folder = out / method
            train_classifier(train.pictures, self.search.material, method, folder, Model(out), self.steps, run)
            detector = Detector.for_search(self.search, Model(folder), self.device)
            result[method] = scores(compare_all(detector, test.pictures, self.report))
        shutil.rmtree(out)  # The whole table would leave 400 models.
        return result
