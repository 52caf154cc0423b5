"""Teaches a throwaway copy of a model the polyp on a few corrected frames, in seconds."""

import math
from collections.abc import Sequence

from napari_bptrans.inference.predictor import Predictor
from napari_bptrans.inference.torch_runtime import TorchRuntime
from napari_bptrans.model.checkpoint import blend_with, load_network, own_weights
from napari_bptrans.model.encoders import first_layers, merge_adapters
from napari_bptrans.progress import Job, Progress
from napari_bptrans.sources.dataset import Example
from napari_bptrans.training.data.batches import Batches
from napari_bptrans.training.distributed import World
from napari_bptrans.training.loop import Trainer
from napari_bptrans.training.settings import Augmentation, TrainSettings

STEPS = 16  # For one frame. More frames get more, by their square root.
RATE = 3e-4
BLEND = 0.7  # The new weights' share. The rest keeps the copy silent once the polyp has gone.
_SIZE, _BATCH = 256, 2
_AUGMENTATION = Augmentation(colour_exchange=0, rotation=0.5, blur=0.3, zoom=(0.65, 1.4), light=0.3)


def adapt(predictor: Predictor, examples: Sequence[Example]) -> Job[Predictor]:
    """A predictor like this one that has learnt the examples. Nothing is saved."""
    assert predictor.model is not None
    network, world = load_network(predictor.model), World(predictor.device)
    config, parent = network.config, own_weights(network)
    steps = round(STEPS * math.sqrt(len(examples)))
    settings = TrainSettings(
        epochs=steps * _BATCH / len(examples),
        batch_size=_BATCH,
        sizes=(min(_SIZE, config.size),),
        every_size=False,
        encoder_rate=RATE,
        head_rate=RATE,
        warmup_steps=1,
        decay=0.6,
        drop_path=0,
        frozen=first_layers(config),
        presence_weight=0,  # Every example holds a polyp, so it would only learn to say so.
        iou_on_empty=False,
    )
    trainer = Trainer(network, settings, world, keep_statistics=True)
    batches = Batches(examples, [1] * len(examples), config, settings, _AUGMENTATION, world)
    for _ in trainer.losses(batches):
        yield Progress("Learning the polyp", trainer.step, len(batches))
    blend_with(network, parent, 1 - BLEND)
    merge_adapters(network)
    return Predictor(TorchRuntime(network, world.device), config, predictor.settings, "adapted")
