"""Use bf16 where the hardware multiplies it natively; emulated, it is slower than fp32."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache

import torch


@cache
def has_native_bf16(device: torch.device | str) -> bool:
    device = torch.device(device)
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    if device.type == "cpu" and torch.backends.mkldnn.is_available():
        capabilities = torch.cpu.get_capabilities()
        return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))
    return False


def autocast(device: torch.device | str) -> AbstractContextManager[object]:
    """Return a context that multiplies in bf16 on `device`, or does nothing if it has none."""
    if not has_native_bf16(device):
        return nullcontext()
    return torch.autocast(torch.device(device).type, torch.bfloat16)


def without_autocast(device: torch.device) -> AbstractContextManager[object]:
    """Return a context for the steps that cost little but are sensitive to rounding."""
    return torch.autocast(device.type, enabled=False)
