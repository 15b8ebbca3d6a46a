"""Shield the library's arithmetic from a caller's global settings of PyTorch."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext

import torch

_DEVICE_TYPES = ("cpu", "cuda")


def torch_defaults() -> AbstractContextManager[None]:
    """Return a context with float32 as the default type and no autocast."""
    usual = torch.get_default_dtype() == torch.float32
    if usual and not any(map(torch.is_autocast_enabled, _DEVICE_TYPES)):
        return nullcontext()
    return _overridden()


@contextmanager
def _overridden() -> Iterator[None]:
    with ExitStack() as stack:
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        for device_type in filter(torch.is_autocast_enabled, _DEVICE_TYPES):
            stack.enter_context(torch.autocast(device_type, enabled=False))
        yield
