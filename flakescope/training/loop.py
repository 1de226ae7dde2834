"""The training loop of the scout, MaskTerial and TACoS. Under `torchrun` it trains on several GPUs or hosts."""

import itertools
import math
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import cv2
import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor, distributed, nn
from torch.utils.data import DataLoader, Dataset

from flakescope.core.errors import FlakescopeError
from flakescope.core.files import write_atomically
from flakescope.training.checkpoint import Checkpoint, History, snapshot
from flakescope.training.curves import draw_curves
from flakescope.training.schedule import Schedule

REPORTS = 40
CHECKPOINT_SECONDS = 60
MAX_WORKERS = 12

Batches = Callable[[int], Mapping[str, np.ndarray]]
"""From a seed to a batch. It may run in a spawned process, so it must pickle and should not hold the network."""
Batch = dict[str, Tensor]


class Task(Protocol):
    @property
    def network(self) -> nn.Module:
        """Everything that learns. What has `requires_grad` off stays as it is."""

    @property
    def batches(self) -> Batches: ...

    @property
    def rate_factors(self) -> Mapping[str, float]:
        """Multiples of the learning rate, by how a parameter's name starts: {"backbone.": 0.1}."""

    def losses(self, batch: Batch, progress: float) -> Mapping[str, Tensor]:
        """Weighted scalar terms, which the loop adds up. On a GPU this runs under autocast."""


def train(
    task: Task,
    schedule: Schedule,
    folder: Path,
    device: str = "auto",
    validate: Callable[[], float] | None = None,
    report: Callable[[str], None] = lambda line: None,
    inputs: str = "",
) -> History:
    """Train `task.network` in place, and leave it on the CPU in evaluation mode.

    `folder` takes curves.png, history.json and, until the run ends, a checkpoint. A run with the same starting
    weights, schedule and `inputs` (any text that identifies the data) resumes from it. With `validate`, whose score
    is better when higher, the network ends with the best weights seen, the starting ones included.
    """
    try:
        return _Run(task, schedule, folder, _join(device), validate, report, inputs).finish()
    except torch.OutOfMemoryError:
        raise FlakescopeError("the GPU ran out of memory; train with a smaller batch or crop") from None
    finally:
        task.network.cpu().eval()


def is_leader() -> bool:
    """Under `torchrun`, only this process should write results."""
    return os.environ.get("RANK", "0") == "0"


def _join(device: str) -> torch.device:
    """This process's device, after meeting the other processes that `torchrun` started."""
    if device == "cuda" and not torch.cuda.is_available():
        raise FlakescopeError("PyTorch finds no CUDA device; use --device cpu, or install PyTorch with CUDA")
    cuda = device != "cpu" and torch.cuda.is_available()
    if cuda:
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
        torch.backends.cudnn.benchmark = True
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and not distributed.is_initialized():
        distributed.init_process_group("cpu:gloo,cuda:nccl" if cuda and distributed.is_nccl_available() else "gloo")
    return torch.device("cuda" if cuda else "cpu")


class _Objective(nn.Module):
    """All of a task's forward passes as one, which is what DistributedDataParallel expects."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.network, self.losses = task.network, task.losses

    def forward(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        return dict(self.losses(batch, progress))


@dataclass
class _Seeded(Dataset):
    batches: Batches

    def __getitem__(self, seed: int) -> tuple[int, Mapping[str, np.ndarray]]:
        return seed, self.batches(seed)


def _one_thread(worker: int) -> None:
    cv2.setNumThreads(1)
    threadpool_limits(1)


def _parameter_groups(task: Task, weight_decay: float) -> Sequence[dict[str, Any]]:
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for name, parameter in task.network.named_parameters():
        if parameter.requires_grad:
            factor = next((factor for start, factor in task.rate_factors.items() if name.startswith(start)), 1.0)
            groups.setdefault((factor, weight_decay if parameter.ndim > 1 else 0.0), []).append(parameter)
    return [{"params": group, "factor": factor, "weight_decay": decay} for (factor, decay), group in groups.items()]


class _Run:
    def __init__(
        self,
        task: Task,
        schedule: Schedule,
        folder: Path,
        device: torch.device,
        validate: Callable[[], float] | None,
        report: Callable[[str], None],
        inputs: str,
    ) -> None:
        self.task, self.schedule, self.folder, self.device, self.validate = task, schedule, folder, device, validate
        self.report = report if is_leader() else lambda line: None
        self.network, self.cuda = task.network.to(device), device.type == "cuda"
        self.optimiser = torch.optim.AdamW(_parameter_groups(task, schedule.weight_decay), fused=True)
        self.parameters = [parameter for group in self.optimiser.param_groups for parameter in group["params"]]
        self.half = torch.float16 if self.cuda and not torch.cuda.is_bf16_supported(False) else torch.bfloat16
        self.mixed = self.cuda or (schedule.cpu_bfloat16 and torch.cpu._is_avx512_bf16_supported())
        self.scaler = torch.GradScaler(enabled=self.half == torch.float16)
        identity = inputs + schedule.model_dump_json(exclude={"workers"})
        self.checkpoint = Checkpoint(folder / "checkpoint.safetensors", self.network, self.optimiser, identity)
        self.history, self.best = self.checkpoint.restore()
        self.objective: nn.Module = _Objective(task)
        if distributed.is_initialized():
            self.objective = nn.parallel.DistributedDataParallel(self.objective, find_unused_parameters=True)
            extremes = torch.tensor([self.history.steps, -self.history.steps])
            distributed.all_reduce(extremes, distributed.ReduceOp.MAX)
            if extremes.sum():
                raise FlakescopeError(f"to resume, every host needs the first one's {self.checkpoint.path}; copy it")
        self.unreported: list[dict[str, Tensor]] = []

    @property
    def progress(self) -> float:
        return self.schedule.progress(self.history.steps, self.history.seconds)

    def finish(self) -> History:
        history = self.history
        started, saved_at, reported = time.monotonic() - history.seconds, history.seconds, self.progress
        if history.steps:
            self.report(f"Resuming from step {history.steps}")
        elif self.validate:
            history.curve.append({"step": 0} | self._validation())
        self.network.train()
        for seed, batch in self._batches():
            self._step(seed, batch)
            history.steps += 1
            history.seconds = self._agreed(time.monotonic() - started)
            saving = history.seconds - saved_at >= CHECKPOINT_SECONDS
            if saving or self.progress >= min(1, reported + 1 / REPORTS):
                reported = self.progress
                self._record()
            if self.progress == 1:
                break
            if saving:
                saved_at = history.seconds
                self._save()
        if self.best:
            self.network.load_state_dict(self.best)
        if is_leader():
            draw_curves(history.curve, self.folder / "curves.png")
            write_atomically(self.folder / "history.json", history.model_dump_json().encode())
            self.checkpoint.path.unlink(missing_ok=True)
        return history

    def _batches(self) -> Iterator[tuple[int, Batch]]:
        workers = self.schedule.workers
        if workers is None:
            cores = (os.cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
            workers = min(max(cores - 1, 0), MAX_WORKERS) if self.cuda else 0
        key = self.schedule.seed, int(os.environ.get("RANK", 0))
        seeds = (int(np.random.default_rng((*key, n)).integers(2**62)) for n in itertools.count(self.history.steps))
        loader = DataLoader(
            _Seeded(self.task.batches),
            batch_size=None,
            sampler=seeds,
            num_workers=workers,
            pin_memory=self.cuda,
            worker_init_fn=_one_thread,
            multiprocessing_context="spawn" if workers else None,
        )
        for seed, batch in loader:
            yield seed, {name: tensor.to(self.device, non_blocking=True) for name, tensor in batch.items()}

    def _step(self, seed: int, batch: Batch) -> None:
        """Nothing here waits for the GPU."""
        torch.manual_seed(seed)
        for group in self.optimiser.param_groups:
            group["lr"] = self.schedule.rate(self.progress) * group["factor"]
        with torch.autocast(self.device.type, self.half, enabled=self.mixed, cache_enabled=False):
            terms = self.objective(batch, self.progress)
        self.optimiser.zero_grad()
        self.scaler.scale(torch.stack([term.float() for term in terms.values()]).sum()).backward()
        self.scaler.unscale_(self.optimiser)
        nn.utils.clip_grad_norm_(self.parameters, self.schedule.clip_norm)
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.unreported.append({name: term.detach().clone() for name, term in terms.items()})

    def _agreed(self, seconds: float) -> float:
        """The leader's clock, so that all processes stop at the same step."""
        if not distributed.is_initialized():
            return seconds
        clock = torch.tensor(seconds, dtype=torch.float64)
        distributed.broadcast(clock, 0)
        return clock.item()

    def _record(self) -> None:
        history, steps, self.unreported = self.history, self.unreported, []
        names = dict.fromkeys(name for terms in steps for name in terms)
        row = {name: torch.stack([s[name].float() for s in steps if name in s]).mean().item() for name in names}
        if not math.isfinite(sum(row.values()) + nn.utils.get_total_norm(self.parameters).item()):
            if is_leader():
                self.checkpoint.path.unlink(missing_ok=True)  # Resuming would only repeat it.
            raise FlakescopeError(
                f"training diverged by step {history.steps}: the loss or a weight is NaN or infinite. "
                "No model was changed; try a lower learning rate"
            )
        if self.validate and (due := int(self.progress * self.schedule.validations)) > history.validations:
            history.validations = due
            row |= self._validation()
        history.curve.append({"step": history.steps} | row)
        figures = "  ".join(f"{name} {value:.4g}" for name, value in row.items())
        self.report(f"{self.progress:4.0%}  step {history.steps}  {history.seconds:.0f} s  {figures}")

    def _validation(self) -> dict[str, float]:
        if not (self.validate and is_leader()):
            return {}
        self.network.eval()
        with torch.no_grad():
            score = float(self.validate())
        self.network.train()
        if self.history.best_score is None or score >= self.history.best_score:
            self.history.best_score, self.best = score, snapshot(self.network)
        return {"validation": score}

    def _save(self) -> None:
        if is_leader():
            self.checkpoint.save(self.history, self.best)
            draw_curves(self.history.curve, self.folder / "curves.png")
