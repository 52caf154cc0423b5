"""Mixed precision for training: on CUDA, and on a CPU that computes in bfloat16 itself."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode


def half_type(device: torch.device) -> torch.dtype | None:
    """The 16-bit type to train in, or None where float32 is quicker."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported():
        return torch.bfloat16
    return None


@contextmanager
def mixed_precision(device: torch.device, half: torch.dtype | None) -> Iterator[None]:
    if half is None:
        yield
        return
    kernels = _QuickCpuKernels() if device.type == "cpu" else nullcontext()
    with torch.autocast(device.type, half), kernels:
        yield


class _QuickCpuKernels(TorchFunctionMode):
    """Avoids two bfloat16 kernels whose gradients take most of a step on a CPU."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is F.conv2d and len(args) == 7 and args[6] > 1:  # Depthwise.
            with torch.autocast("cpu", enabled=False):
                return func(args[0].float(), *args[1:]).bfloat16()
        if func is F.scaled_dot_product_attention and len(args) == 3 and _is_plain(kwargs):
            query, key, value = args
            return (query * query.shape[-1] ** -0.5 @ key.mT).softmax(-1) @ value
        return func(*args, **(kwargs or {}))


def _is_plain(options: dict[str, Any] | None) -> bool:
    """Whether attention has no mask, dropout or scale of its own."""
    return not any(torch.is_tensor(value) or value for value in (options or {}).values())
