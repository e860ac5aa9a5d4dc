"""Making the batches of some steps. A worker process gets a copy of this."""

import contextlib
import random
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ladle._data.step import Step, Transform, apply
from ladle.transforms._padding import Padding

# These say nothing about a sample, and trying again could take as long.
_NOT_A_SAMPLES_FAULT = (MemoryError, TimeoutError, ConnectionError, ImportError)
_SEARCH_SECONDS = 3.0
_STAND_IN_TRIES = 32
_IDS_SHOWN = 32


@dataclass
class Made:
    """Batches with their steps, up to the first that failed, and the seconds that they took."""

    pairs: list[tuple[Any, Step]] = field(default_factory=list)
    error: BaseException | None = None
    replaced: list[tuple[int, str]] = field(default_factory=list)
    """The index of the step, and what happened, for each unreadable sample."""
    gathering: float = 0.0
    transforming: float = 0.0
    converting: float = 0.0


@dataclass(frozen=True)
class Maker:
    source: Any
    """None for an iterable, whose samples come with the steps."""
    transforms: list[Transform]
    pad: Padding | None
    replace: bool
    seed_globals: bool

    def __call__(self, steps: list[Step], held: Any = None) -> Made:
        made, source = Made(), self.source if held is None else held
        if len(steps) > 1 and not self.seed_globals:
            # A failure is met again below, at its own step.
            with contextlib.suppress(Exception):
                self._make(source, steps, made)
        for step in steps[len(made.pairs) :]:
            started = time.perf_counter()
            try:
                self._make(source, [step], made)
            except Exception as error:
                quick = time.perf_counter() - started < _SEARCH_SECONDS
                if not self._recover(source, step, error, made, quick):
                    made.error = error
                    break
        return made

    def _make(self, source: Any, steps: list[Step], made: Made) -> None:
        with _seeded(steps[0]) if self.seed_globals else _UNSEEDED:
            started = time.perf_counter()
            padded = self.pad and not self.transforms and self.pad.gather(steps)
            batches, pad = (padded, None) if padded else (source._load(steps), self.pad)
            loaded = time.perf_counter()
            for batch, step in zip(batches, steps, strict=True):
                if self.transforms:
                    batch = apply(self.transforms, batch, step)
                made.pairs.append((batch if pad is None else pad(batch), step))
            made.gathering += loaded - started
            made.transforming += time.perf_counter() - loaded

    def _failure(self, source: Any, step: Step) -> Exception | None:
        try:
            self._make(source, [step], Made())
        except Exception as error:
            return error
        return None

    def _recover(self, source: Any, step: Step, error: Exception, made: Made, quick: bool) -> bool:
        """Find the samples at fault by making each alone. Replace them, or name one in `error`."""
        deadline, bad = time.perf_counter() + _SEARCH_SECONDS, {}
        searching = (quick or self.replace) and not isinstance(error, _NOT_A_SAMPLES_FAULT)
        for place in range(len(step.ids) if searching else 0):
            failure = self._failure(source, step._picked([place]))
            if failure and (self.replace or type(failure) is type(error)):
                bad[place] = failure
            if not self.replace and (bad or time.perf_counter() > deadline):
                break
        if bad and self.replace and (mended := self._mended(source, step, list(bad))):
            with contextlib.suppress(Exception):
                self._make(source, [mended], made)
                for place, failure in bad.items():
                    made.replaced.append((step.index, f"{_name(source, step, place)}: {failure}"))
                return True
        if bad:
            culprit = _name(source, step, next(iter(bad)))
        else:
            more = " ..." * (len(step.ids) > _IDS_SHOWN)
            culprit = f"samples {step.ids[:_IDS_SHOWN].tolist()}{more}"
        _annotate(error, f"while loading {culprit}, at step {step.index} of epoch {step.epoch}")
        return False

    def _mended(self, source: Any, step: Step, bad: list[int]) -> Step | None:
        """The step with good samples, marked invalid, in place of the bad."""
        places, valid = np.arange(len(step.ids)), step.valid
        valid[bad] = False
        if len(good := np.delete(places, bad)):
            places[bad] = np.resize(good, len(bad))
            return step._picked(places)._changed(valid=valid)
        # The batch has no good sample of its own, so one of those that follow stands in.
        for ahead in range(1, _STAND_IN_TRIES if self.source is not None else 0):
            ids = np.full_like(step.ids, (step.ids.max() + ahead) % len(source))
            if not self._failure(source, mended := step._changed(ids=ids, valid=valid)):
                return mended
        return None


def _name(source: Any, step: Step, place: int) -> str:
    where = source._describe(int(step.ids[place]))
    return f"sample {step.ids[place]}" + (f" ({where})" if where else "")


def _annotate(error: Exception, text: str) -> None:
    """Add to an error's message where it is a plain one, and otherwise below it."""
    if len(error.args) == 1 and error.args[0] == str(error):
        error.args = (f"{error} [{text}]",)
    if text not in str(error):
        error.add_note(text)


_UNSEEDED = contextlib.nullcontext()


@contextlib.contextmanager
def _seeded(step: Step) -> Iterator[None]:
    """Seed the global generators for one batch, then give the caller's states back."""
    torch = sys.modules.get("torch")
    python, numpy, kept = random.getstate(), np.random.get_state(), torch and torch.get_rng_state()
    random.seed(step._key("random"))
    np.random.seed(divmod(step._key("numpy"), 2**32))
    if torch:
        torch.default_generator.manual_seed(step._key("torch"))
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
        if torch:
            torch.set_rng_state(kept)
