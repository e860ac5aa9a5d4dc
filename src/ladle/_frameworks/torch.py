"""To PyTorch, on the same memory."""

from functools import partial
from typing import Any

from ladle._data import foreign, tree
from ladle._extras import require
from ladle._frameworks import Handoff
from ladle._frameworks.arrays import converter

torch = require("torch", "torch")


def _sparse(matrix: Any) -> Any:
    parts = map(to_tensor, (matrix.indptr, matrix.indices, matrix.data))
    return torch.sparse_csr_tensor(*parts, size=matrix.shape, check_invariants=False)


to_tensor = converter(torch.from_numpy, _sparse)


def handoff(device: Any) -> Handoff:
    device = torch.device("cpu" if device is None else device)
    convert = partial(tree.map_arrays, to_tensor)
    if device.type == "cpu":
        return Handoff(convert)
    cuda = device.type == "cuda"
    if cuda and not torch.cuda.is_available():
        raise ValueError(f"device={str(device)!r} needs a CUDA device, and torch finds none")
    # A new thread starts on device 0, where pinning would open a second CUDA context.
    home = torch.cuda.current_device() if cuda and device.index is None else device.index

    def pinned(batch: Any) -> Any:
        with torch.cuda.device(home):
            return tree.map_arrays(lambda value: foreign.pin(to_tensor(value)), batch)

    def move(value: Any) -> Any:
        return value.to(device, non_blocking=cuda) if isinstance(value, torch.Tensor) else value

    return Handoff(pinned if cuda else convert, partial(tree.map_arrays, move))
