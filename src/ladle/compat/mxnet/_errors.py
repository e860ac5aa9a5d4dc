"""The one error that MXNet's compiled parts raise."""

import contextlib
from collections.abc import Iterator


class MXNetError(RuntimeError):
    """A bad file or argument. Ladle's own error is its `__cause__`."""


@contextlib.contextmanager
def as_mxnet_error() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, OSError) as error:
        raise MXNetError(" ".join([str(error), *getattr(error, "__notes__", ())])) from error
