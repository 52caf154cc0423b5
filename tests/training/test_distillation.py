from dataclasses import replace

import numpy as np
import pytest
import torch
from making import TINY, dice, noise, synthetic, write_image

from napari_bptrans.model.catalogue import find_model
from napari_bptrans.model.checkpoint import load_network, own_weights
from napari_bptrans.model.network import BPTrans, Outputs
from napari_bptrans.progress import finish
from napari_bptrans.sources.dataset import Unmasked
from napari_bptrans.training.data.batches import Batch, Batches
from napari_bptrans.training.data.examples import InMemoryExample
from napari_bptrans.training.data.model_labelling import label_unmasked
from napari_bptrans.training.distillation import SoftTargets
from napari_bptrans.training.distributed import World
from napari_bptrans.training.loop import Trainer
from napari_bptrans.training.losses import total_loss
from napari_bptrans.training.settings import Augmentation, TrainSettings


def test_only_a_frame_on_which_the_views_agree_gets_a_mask(tmp_path):
    paths = [write_image(tmp_path / f"{i}.png", synthetic(i)[0]) for i in (24, 0)]
    examples = [InMemoryExample(noise(0), np.zeros((40, 56))), *(Unmasked(p, p, p) for p in paths)]
    labelled = finish(label_unmasked(load_network(finish(find_model("fast"))), examples))
    assert (labelled[0], labelled[2]) == (examples[0], examples[2])
    assert dice(labelled[1].read()[1], synthetic(24)[1]) > 0.85


@pytest.mark.parametrize(("share", "direction"), [(0.0, 1), (0.9, -1)])
def test_the_teacher_s_share_moves_the_target(share, direction):
    empty = Batch(*torch.zeros(3, 1, 1, 64, 64), torch.tensor([False]))
    logits, features = torch.zeros(1, 1, 16, 16, requires_grad=True), torch.ones(1, 4, 2, 2)
    taught = SoftTargets(torch.ones(1, 1, 64, 64), torch.ones(1), features)
    settings = TrainSettings(teacher_share=share, iou_on_empty=False)
    total_loss(Outputs(logits, [logits], None, None, features), empty, settings, taught).backward()
    assert (logits.grad.sign() == direction).all()


def test_a_distilling_run_resumes_exactly_and_leaves_its_teacher_alone(tmp_path):
    settings, world = TrainSettings(epochs=4, batch_size=2, sizes=(64,)), World("cpu")
    examples = [InMemoryExample(*synthetic(index)) for index in (20, 24)]
    batches = Batches(examples, [1, 1], TINY, settings, Augmentation(), world)
    teacher = BPTrans(replace(TINY, size=96)).eval()
    taught = own_weights(teacher)

    def trainer(seed):
        torch.manual_seed(seed)
        return Trainer(BPTrans(TINY), settings, world, teacher=teacher)

    whole, killed, resumed = trainer(0), trainer(0), trainer(1)
    losses = list(whole.losses(batches))
    next(killed.losses(batches))
    killed.save(tmp_path / "run.resume", "run")
    resumed.restore(tmp_path / "run.resume", "run")
    assert list(resumed.losses(batches)) == losses[1:]
    assert all(torch.equal(value, taught[key]) for key, value in own_weights(teacher).items())
