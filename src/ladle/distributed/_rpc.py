"""Requests and replies between ranks. Nothing else in Ladle knows `torch.distributed.rpc`."""

import copy
import itertools
import os
import pickle
import threading
import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np

from ladle._extras import require

_THREADS = 8
_PAUSE = 0.25  # between checks on the ranks that are still working
_JOINING = 60.0  # the fewest seconds that ranks wait for each other to start
_current: "Peers | None" = None
_meetings = itertools.count()


@dataclass
class Traffic:
    """How many requests a rank has made, and the bytes of those and of their replies."""

    requests: int = 0
    bytes_sent: int = 0
    bytes_received: int = 0


def rank_and_world() -> tuple[int, int]:
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


class Peers:
    """The job's other ranks. `call` runs methods of their `served` objects, and they of ours."""

    def __init__(self, served: Any, timeout: float) -> None:
        global _current
        if _current is not None:
            raise RuntimeError("a process can have only one partitioned graph open at a time")
        self.rank, self.world = rank_and_world()
        self.served, self.timeout = served, timeout
        self.traffic = Traffic()
        self._lock = threading.Lock()
        self._finished = {self.rank}
        self._lost: dict[int, OSError] = {}
        self._process: int | None = os.getpid()
        self._rpc = require("torch.distributed.rpc", "distributed")
        # Plain TCP, so that one machine behaves as several do.
        options = self._rpc.TensorPipeRpcBackendOptions(
            num_worker_threads=_THREADS,
            rpc_timeout=max(timeout, _JOINING),  # for joining; each request has its own
            _transports=["uv"],
            _channels=["basic"],
        )
        self._store = _meet(self.rank, self.world, options.rpc_timeout)
        _current = self
        try:
            with warnings.catch_warnings():
                # torch warns of its own use of a deprecated call.
                warnings.filterwarnings("ignore", "You are using a Backend")
                self._rpc.init_rpc(
                    _name(self.rank),
                    rank=self.rank,
                    world_size=self.world,
                    rpc_backend_options=options,
                )
        except BaseException:
            _current = None
            raise

    @property
    def others(self) -> list[int]:
        return [rank for rank in range(self.world) if rank != self.rank]

    def call(self, method: str, requests: Mapping[int, Any]) -> Callable[[], dict[int, Any]]:
        """Send each rank its request at once. The function returned waits for the replies."""
        if self._process != os.getpid():
            raise RuntimeError("the graph is closed, or was opened by another process")
        futures = {}
        for rank, request in requests.items():
            message = _encode(request)
            with self._lock:
                self.traffic.requests += 1
                self.traffic.bytes_sent += _size(message)
            futures[rank] = self._send(rank, _serve, method, message)

        def wait() -> dict[int, Any]:
            replies = {}
            for rank, future in futures.items():
                message = future()
                with self._lock:
                    self.traffic.bytes_received += _size(message)
                replies[rank] = _decode(message)
                if isinstance(replies[rank], Exception):
                    replies[rank].add_note(f"This happened on rank {rank}.")
                    raise replies[rank]
            return replies

        return wait

    def close(self, linger: bool) -> None:
        """Stop serving: at once, or if `linger`, when every other rank has finished too."""
        global _current
        if self._process != os.getpid():
            return
        together = False
        try:
            if linger:
                self._linger()
                together = True
        finally:
            self._process = None
            try:
                # The graceful way waits for every rank, so it suits only ranks known to be ready.
                self._rpc.shutdown(graceful=together, timeout=self.timeout)
            finally:
                _current = None

    def _linger(self) -> None:
        waiting = self.others
        while waiting:
            # Saying so again also shows that the rank is alive, however long it works.
            futures = {rank: self._send(rank, _note_finished, self.rank) for rank in waiting}
            for rank, future in futures.items():
                try:
                    future()
                except OSError:
                    if rank not in self._finished:
                        raise
            if waiting := [rank for rank in waiting if rank not in self._finished]:
                time.sleep(_PAUSE)

    def _send(self, rank: int, function: Callable[..., Any], *args: Any) -> Callable[[], Any]:
        start = time.monotonic()

        def guarded(action: Callable[[], Any]) -> Any:
            # Once a rank is lost, batches that were prefetched must not each wait for it again.
            if rank in self._lost:
                raise copy.copy(self._lost[rank])
            try:
                return action()
            except RuntimeError as error:
                self._lost[rank] = (
                    TimeoutError(
                        f"rank {rank} did not answer rank {self.rank} within {self.timeout:g} s; "
                        "if it is only slow, raise read(timeout=)"
                    )
                    if time.monotonic() - start >= self.timeout
                    else ConnectionError(
                        f"rank {self.rank} lost its connection to rank {rank}; see that rank's "
                        "log, and restart the job from its last checkpoint"
                    )
                )
                raise copy.copy(self._lost[rank]) from error

        future = guarded(
            lambda: self._rpc.rpc_async(_name(rank), function, args, timeout=self.timeout)
        )
        return lambda: guarded(future.wait)


def _meet(rank: int, world: int, seconds: float) -> Any:
    """Wait for every rank, which `init_rpc` would do for weeks. Gives the store, to be kept."""
    dist, limit = require("torch.distributed", "distributed"), timedelta(seconds=seconds)
    meeting = f"ladle/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}/{next(_meetings)}"
    try:
        store = next(dist.rendezvous("env://", rank, world, timeout=limit))[0]
        store.set(f"{meeting}/{rank}", "")
        store.wait([f"{meeting}/{other}" for other in range(world)], limit)
    except dist.DistError as error:
        raise TimeoutError(
            f"rank {rank} could not meet all {world} ranks within {seconds:g} s ({error}); every "
            "rank must call read, so see their logs, or raise read(timeout=) if they are only slow"
        ) from error
    return store


def _name(rank: int) -> str:
    return f"ladle-{rank}"


def _serve(method: str, message: Any) -> Any:
    assert _current is not None
    try:
        reply = getattr(_current.served, method)(_decode(message))
    except Exception as error:
        reply = error
    return _encode(reply)


def _note_finished(rank: int) -> None:
    assert _current is not None
    _current._finished.add(rank)


def _encode(value: Any) -> tuple[bytes, list[Any]]:
    """Large arrays travel beside the pickle as tensors, which the transport does not copy."""
    torch = require("torch", "distributed")
    tensors = []

    def inline(buffer: pickle.PickleBuffer) -> bool:
        raw = buffer.raw()
        if raw.readonly or raw.nbytes < 4096:
            return True
        tensors.append(torch.from_numpy(np.frombuffer(raw, np.uint8)))
        return False

    return pickle.dumps(value, protocol=5, buffer_callback=inline), tensors


def _decode(message: tuple[bytes, list[Any]]) -> Any:
    return pickle.loads(message[0], buffers=[tensor.numpy() for tensor in message[1]])


def _size(message: tuple[bytes, list[Any]]) -> int:
    return len(message[0]) + sum(tensor.numel() for tensor in message[1])
