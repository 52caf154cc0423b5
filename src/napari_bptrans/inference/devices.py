"""Chooses where the network runs. A device that was asked for is never swapped for another."""

import ctypes
import logging
import re
import sys
from pathlib import Path

from napari_bptrans.errors import DeviceError


def resolve_device(name: str) -> str:
    """``auto`` is CUDA, then MPS, then the CPU."""
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", name):
        raise DeviceError(f"There is no device {name!r}. Choose auto, cpu, cuda, cuda:N or mps.")
    if name == "cpu" or (name == "auto" and not _has_gpu_driver()):
        return "cpu"
    import torch

    present = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    present += ["mps", "cpu"] if torch.backends.mps.is_available() else ["cpu"]
    wanted = {"auto": present[0], "cuda": "cuda:0"}.get(name, name)
    if wanted not in present:
        raise DeviceError(
            f"The device {name} is not available: torch {torch.__version__} finds only "
            f"{', '.join(present)}. Choose one of those, or install a driver and a torch for it."
        )
    return wanted


def _has_gpu_driver() -> bool:
    """Importing torch takes seconds, and a machine without a GPU need not."""
    if sys.platform == "darwin" or Path("/dev/kfd").exists():  # Metal, or ROCm.
        return True
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def block_triton_import() -> None:
    """Call before loading a network in a process that may have a window.

    torchvision imports triton if it can, and triton's own LLVM crashes a process in which Mesa's
    OpenGL driver has already published another. Nothing here needs triton.
    """
    if sys.platform == "linux" and hasattr(ctypes.CDLL(None), "LLVMContextCreate"):
        sys.modules.setdefault("triton", None)  # type: ignore[arg-type]
        logging.getLogger("torch.utils.flop_counter").setLevel(logging.ERROR)
