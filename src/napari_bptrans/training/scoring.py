"""Scores a network that is in memory, exactly as `bptrans evaluate` would score its file."""

from collections.abc import Sequence

from napari_bptrans.inference.evaluation import evaluate
from napari_bptrans.inference.predictor import Predictor
from napari_bptrans.inference.settings import SegmenterSettings
from napari_bptrans.inference.torch_runtime import TorchRuntime
from napari_bptrans.masks.metrics import FrameScore
from napari_bptrans.model.network import BPTrans
from napari_bptrans.progress import Job
from napari_bptrans.sources.dataset import Example


def predictor_of(network: BPTrans, device: str, name: str) -> Predictor:
    settings = SegmenterSettings(device=device)
    return Predictor(TorchRuntime(network, device), network.config, settings, name)


def score_network(
    network: BPTrans, device: str, examples: Sequence[Example]
) -> Job[list[FrameScore]]:
    return evaluate(predictor_of(network, device, "in training"), examples)
