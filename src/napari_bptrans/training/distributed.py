"""The processes that train one model together under torchrun. Without it, there is one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed

from napari_bptrans.inference.devices import resolve_device


@dataclass(frozen=True)
class World:
    """This process's device and place. Only the main process writes anything."""

    device: str
    rank: int = 0
    size: int = 1

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def broadcast[T](self, value: T) -> T:
        """The main process's value, in every process."""
        shared = [value]
        if self.size > 1:
            distributed.broadcast_object_list(shared)
        return shared[0]


@contextmanager
def join_world(device: str) -> Iterator[World]:
    device = resolve_device(device)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield World(device)
        return
    on_gpu = device.startswith("cuda")
    if on_gpu:
        device = resolve_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if on_gpu else "gloo")
    try:
        yield World(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
