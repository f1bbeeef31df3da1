"""The one training loop, with early stopping; storing its models; and its hardware."""

import functools
import logging
import math
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from whm_core.cache import Arrays, Checkpoint
from whm_core.errors import WhmError, check_choice
from whm_core.progress import report
from whm_core.threads import one_thread

_SECONDS_BETWEEN_CHECKPOINTS = 5
_STEPS_BEFORE_RECORDING = 3  # libraries set themselves up in these, which a recording forbids
_ADAMW_DEFAULTS: dict[str, Any] = {
    "beta1": 0.9,
    "beta2": 0.999,
    "eps": 1e-8,
    "amsgrad": False,
    "maximize": False,
}


Model = TypeVar("Model", bound=nn.Module)


@dataclass(frozen=True, eq=False)
class Objective:
    """A set of rows to learn from, and the model's loss on any batch of them."""

    size: int
    loss: Callable[[Any, Tensor], Tensor]
    replayable: bool = False  # the loss stays on the device, and batches of one size run alike


Batches = Callable[[int], Iterable[tuple[Objective, Tensor]]]  # an epoch's objectives and rows


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """How a network is optimised. The defaults are the paper's (appendix C.2)."""

    learning_rate: float = 1e-3
    weight_decay: float = 1e-4
    batch_size: int = 128
    max_epochs: int = 30
    patience: int = 6
    min_gain: float = 1e-10
    max_gradient_norm: float = 5.0
    halve_after: int | None = None  # halve the rate after more than this many epochs with no gain
    sample: int | None = None  # an epoch takes only this many rows of each set, in a random order
    fresh_samples: bool = True  # whether the refit draws them anew each epoch


def train(
    model: nn.Module,
    batches: Batches,
    schedule: Schedule,
    *,
    validate: Callable[[], float] | None = None,
    rate_factor: Callable[[int], float] = lambda epoch: 1.0,
) -> list[float]:
    """Take one AdamW step for each batch that `batches(epoch)` yields. Epochs count from 0.

    With `validate`, stop early, leave the best epoch's weights in the model, and return the
    validation errors up to that epoch: their number is the epoch count that was selected.

    Within a cached stage on a CPU, stopped training resumes, and ends with the same weights.
    """
    step = Stepper(model, schedule.weight_decay, schedule.max_gradient_norm)
    best = {name: part.clone() for name, part in model.state_dict().items() if validate}

    def state() -> list[Tensor]:
        return [*model.parameters(), *model.buffers(), *step.state(), *best.values()]

    checkpoint = Checkpoint(None) if state()[0].is_cuda else Checkpoint.next()
    done, errors = _resume(checkpoint.load(), state(), batches)
    saved = time.monotonic()
    best_count, rate = _course(errors, schedule)
    while done < schedule.max_epochs and len(errors) - best_count < max(1, schedule.patience):
        report(f"epoch {done + 1} of {'at most ' if validate else ''}{schedule.max_epochs}")
        step.set_rate(rate * rate_factor(done))
        model.train()
        for objective, rows in batches(done):
            step(objective, rows)
        model.eval()
        done += 1
        if not torch.stack([weight.isfinite().all() for weight in model.parameters()]).all():
            raise WhmError(f"Training diverged in epoch {done}: a weight is not finite.")
        if validate:
            errors.append(validate())
            best_count, rate = _course(errors, schedule)
            if best_count == done:
                best = {name: part.clone() for name, part in model.state_dict().items()}
        if time.monotonic() - saved >= _SECONDS_BETWEEN_CHECKPOINTS:
            checkpoint.save(functools.partial(_snapshot, done, errors, state()))
            saved = time.monotonic()
    if validate:
        if not best_count:
            raise WhmError("Training failed: no epoch had a finite error on validation.")
        model.load_state_dict(best)
    model.eval()
    return errors[:best_count]


def _course(errors: Sequence[float], schedule: Schedule) -> tuple[int, float]:
    """After these validation errors: the best number of epochs, and the rate for the next."""
    best_error, best_count, rate = math.inf, 0, schedule.learning_rate
    for count, error in enumerate(errors, 1):
        if error < best_error - schedule.min_gain:
            best_error, best_count = error, count
        elif schedule.halve_after and (count - best_count) % (schedule.halve_after + 1) == 0:
            rate = max(rate / 2, 1e-5)
    return best_count, rate


def _snapshot(done: int, errors: list[float], state: list[Tensor]) -> Arrays:
    wide = (part.detach().to(torch.promote_types(part.dtype, torch.float32)) for part in state)
    parts = {str(number): part.numpy() for number, part in enumerate(wide)}
    return parts | {"done": done, "errors": errors, "random": torch.get_rng_state().numpy()}


def _resume(
    stored: Arrays | None, state: list[Tensor], batches: Batches
) -> tuple[int, list[float]]:
    """Put a snapshot in place. Returns its number of epochs, and their validation errors."""
    if stored is None:
        return 0, []
    for epoch in range(stored["done"]):
        deque(batches(epoch), maxlen=0)  # they may draw from a generator of their own
    for number, part in enumerate(state):
        part.data = torch.tensor(stored[str(number)], dtype=part.dtype)
    torch.set_rng_state(torch.tensor(stored["random"]))
    return int(stored["done"]), stored["errors"].tolist()


def select_and_refit(
    build: Callable[[], Model],
    select: Objective,
    error: Callable[[Model], float],
    refit: Sequence[Objective],
    schedule: Schedule,
    seed: int,
) -> dict[str, Any]:
    """Choose the epoch count on validation, then train afresh for that long on every objective.

    Returns the weights of the "selected" and the "refit" model, and the validation "errors".
    """
    with seeded(seed):
        selected = build()
        batches = epochs_of(selected, [select], replace(schedule, fresh_samples=False))
        errors = train(selected, batches, schedule, validate=lambda: error(selected))
    with seeded(seed):
        final = build()
        train(final, epochs_of(final, refit, schedule), replace(schedule, max_epochs=len(errors)))
    return {"selected": weights_of(selected), "refit": weights_of(final), "errors": errors}


def epochs_of(model: nn.Module, objectives: Sequence[Objective], schedule: Schedule) -> Batches:
    """Each epoch is a shuffled pass over each objective in turn."""
    device = next(model.parameters()).device
    rows = [torch.arange(objective.size) for objective in objectives]
    if schedule.sample and not schedule.fresh_samples:
        rows = [torch.randperm(objective.size)[: schedule.sample] for objective in objectives]

    def batches(epoch: int) -> Iterator[tuple[Objective, Tensor]]:
        turns = (
            torch.randperm(len(objectives)).tolist() if schedule.sample else range(len(objectives))
        )
        for turn in turns:
            shuffled = rows[turn][torch.randperm(len(rows[turn]))[: schedule.sample]]
            for batch in shuffled.to(device).split(schedule.batch_size):
                yield objectives[turn], batch

    return batches


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch for a block, and leave the caller's random state as it was."""
    with torch.random.fork_rng(range(torch.cuda.device_count() if _has_gpu() else 0)):
        torch.manual_seed(seed)
        yield


def weights_of(model: nn.Module) -> np.ndarray:
    """A model's whole state as one array, which the cache can store."""
    return torch.cat([part.flatten().float() for part in model.state_dict().values()]).cpu().numpy()


def restored(build: Callable[[], Model], weights: np.ndarray) -> Model:
    """A model with the state that `weights_of` gave, ready to predict."""
    with seeded(0):  # building draws numbers that the caller's stream must not lose
        model = build()
    state = list(model.state_dict().values())
    for part, stored in zip(
        state, torch.tensor(weights).split([p.numel() for p in state]), strict=True
    ):
        part.copy_(stored.view_as(part))
    return model.eval()


def fit_network(
    stage: Callable[..., dict[str, Any]],
    *arguments: Any,
    build: Callable[[], Model],
    seed: int,
    precision: str = "auto",
    weights: str = "weights",
) -> tuple[Model, dict[str, Any]]:
    """Call a cached `stage(*arguments, hardware, seed)`, and restore the `weights` that it returns.

    Returns the model, on this machine's device, and all of the stage's arrays.
    """
    hardware = Hardware.detect(precision)
    with one_thread():  # what is cached must not depend on who asked for it
        trained = stage(*arguments, hardware, seed)
    return restored(build, trained[weights]).to(hardware.device), trained


def processor_features() -> Mapping[str, Any]:
    """Empty with an older torch, which cannot tell."""
    return getattr(torch.cpu, "get_capabilities", dict)()


def has_avx512() -> bool:
    """Whether torch uses it, so `ATEN_CPU_CAPABILITY=avx2` stands in for a processor without."""
    return torch.backends.cpu.get_cpu_capability() == "AVX512"


def _has_gpu() -> bool:
    return torch.cuda.is_available() and _gpu_computes()


@functools.cache
def _gpu_computes() -> bool:
    """A GPU is "available" even if this torch has no kernels for it, as with a V100."""
    try:
        torch.ones(1, device="cuda").add(1).item()
    except RuntimeError as error:
        logging.getLogger(__name__).warning(
            "This build of torch cannot compute on the GPU, so the CPU is used (%s).",
            str(error).partition("\n")[0],
        )
        return False
    return True


@dataclass(frozen=True)
class Hardware:
    """Where, and in what precision, training runs. It moves results, so cache keys cover it."""

    device: str
    precision: str
    torch_version: str
    instructions: str = ""  # the processor's widest, which choose the kernels

    @classmethod
    def detect(cls, precision: str = "auto") -> "Hardware":
        """CUDA where it works. "auto" takes bfloat16 only where it is native, and so faster."""
        check_choice("precision", precision, ("auto", "float32", "bfloat16"))
        if _has_gpu():
            device, native = "cuda", torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            device, features = "cpu", processor_features()
            native = has_avx512() and bool(features.get("avx512_bf16") or features.get("amx_bf16"))
        if precision == "auto":
            precision = "bfloat16" if native else "float32"
        return cls(
            device, precision, str(torch.__version__), torch.backends.cpu.get_cpu_capability()
        )

    @property
    def dtype(self) -> torch.dtype:
        return getattr(torch, self.precision)

    def autocast(self) -> torch.autocast:
        lower = self.precision == "bfloat16"
        return torch.autocast(self.device, torch.bfloat16, lower, cache_enabled=False)


def can_replay(model: nn.Module) -> bool:
    """A part whose steps differ with the data says so, by `replayable = False`."""
    return all(getattr(part, "replayable", True) for part in model.modules())


class Stepper:
    """AdamW. These networks are so small that a GPU waits for Python, unless steps are replayed."""

    def __init__(self, model: nn.Module, weight_decay: float, max_gradient_norm: float) -> None:
        self._model, self._max_gradient_norm = model, max_gradient_norm
        self._weights = list(model.parameters())
        self._cuda = self._weights[0].is_cuda
        self._weight_decay = weight_decay
        # A recording reads the rate in place.
        self._rate: Tensor | float = torch.ones((), device="cuda") if self._cuda else 1
        self._moments = [
            (torch.zeros_like(weight), torch.zeros_like(weight), weight.new_zeros(()))
            for weight in self._weights
        ]
        self._taken: Counter[tuple[Objective, int]] = Counter()
        self._recordings: dict[tuple[Objective, int], tuple[torch.cuda.CUDAGraph, Tensor]] = {}

    def state(self) -> list[Tensor]:
        return [part for moments in self._moments for part in moments]

    def set_rate(self, rate: float) -> None:
        self._rate = self._rate.fill_(rate) if isinstance(self._rate, Tensor) else rate

    def __call__(self, objective: Objective, rows: Tensor) -> None:
        kind = objective, len(rows)
        self._taken[kind] += 1
        if not (
            self._cuda and objective.replayable and self._taken[kind] > _STEPS_BEFORE_RECORDING
        ):
            self._step(objective, rows)
            return
        if kind not in self._recordings:
            self._recordings[kind] = graph, slot = torch.cuda.CUDAGraph(), rows.clone()
            with torch.cuda.graph(graph):
                self._step(objective, slot)
        graph, slot = self._recordings[kind]
        slot.copy_(rows)
        graph.replay()

    def _step(self, objective: Objective, rows: Tensor) -> None:
        for weight in self._weights:
            weight.grad = None
        objective.loss(self._model, rows).backward()
        if math.isfinite(self._max_gradient_norm):
            nn.utils.clip_grad_norm_(self._weights, self._max_gradient_norm, foreach=True)
        self._update()

    @torch.no_grad()
    def _update(self) -> None:
        """Through torch's function. Its class imports the compiler: a second in each process."""
        used = [
            (weight, weight.grad, *moments)
            for weight, moments in zip(self._weights, self._moments, strict=True)
            if weight.grad is not None
        ]
        weights, gradients, means, squares, counts = map(list, zip(*used, strict=True))
        adamw(
            weights,
            gradients,
            means,
            squares,
            [],
            counts,
            fused=True,
            capturable=self._cuda,
            lr=self._rate,
            weight_decay=self._weight_decay,
            **_ADAMW_DEFAULTS,
        )
