import math
import threading

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from making import TINY, dice, disc, noise, synthetic, write_image
from PIL import Image
from scipy import ndimage
from torch.nn import functional as F

from napari_bptrans import BPTransError
from napari_bptrans.masks.key_points import gate_target
from napari_bptrans.model.config import ModelConfig
from napari_bptrans.model.network import BPTrans, Outputs
from napari_bptrans.sources.dataset import Unmasked, find_pairs
from napari_bptrans.training.data.augment import colour_statistics, exchange_colour
from napari_bptrans.training.data.batches import Batch, Batches
from napari_bptrans.training.data.erasing import erase_polyps
from napari_bptrans.training.data.examples import InMemoryExample
from napari_bptrans.training.data.old_scope import imitate_old_scope
from napari_bptrans.training.distributed import World
from napari_bptrans.training.loop import Trainer, load_batches, rate_factor
from napari_bptrans.training.losses import boundary_weights, structure_loss, total_loss
from napari_bptrans.training.settings import Augmentation, TrainSettings

CPU = World("cpu")
EXAMPLES = [InMemoryExample(*synthetic(index)) for index in (20, 24, 30, 52)]


def batches_of(examples, settings, config=TINY, world=CPU, **augmentation):
    return Batches(
        examples, [1] * len(examples), config, settings, Augmentation(**augmentation), world
    )


def test_the_paper_s_network_learns_real_frames_through_its_gate(real_data):
    pairs = find_pairs(real_data / "data/train/kvasir")[:4]
    settings = TrainSettings(epochs=30, batch_size=4, sizes=(64,), head_rate=1e-3)
    torch.manual_seed(0)
    network = BPTrans(ModelConfig())
    losses = list(
        Trainer(network, settings, CPU).losses(batches_of(pairs, settings, network.config))
    )
    assert np.mean(losses[-4:]) < 0.85 * np.mean(losses[:4])
    for name, parameter in network.named_parameters():
        assert parameter.grad is not None, name
    assert all(parameter.grad.abs().sum() > 0 for parameter in network.gate.parameters())


def test_both_loss_terms_are_weighted_at_the_boundary():
    torch.manual_seed(0)
    masks, logits = (
        torch.tensor(disc((64, 80), (20, 30), 15))[None, None].float(),
        torch.randn(1, 1, 64, 80),
    )
    weights = 1 + 5 * (F.avg_pool2d(masks, 31, 1, 15) - masks).abs()
    assert torch.allclose(boundary_weights(masks), weights, atol=1e-5)
    p = logits.sigmoid()
    entropy = -(weights * (masks * p.log() + (1 - masks) * (1 - p).log())).sum() / weights.sum()
    overlap = (weights * p * masks).sum()
    iou = 1 - (overlap + 1) / ((weights * (p + masks)).sum() - overlap + 1)
    assert torch.allclose(
        torch.cat(structure_loss(logits, masks, weights)), torch.stack([entropy, iou])
    )


def test_colour_exchange_takes_the_donor_s_colours_without_wrapping():
    image = Image.fromarray(synthetic(20)[0][40:180, 40:200])
    donor = np.array([[120.0, 140, 135], [25, 4, 3]])
    assert colour_statistics(exchange_colour(image, donor)) == pytest.approx(donor, abs=1.5)
    harsh = exchange_colour(
        Image.fromarray(synthetic(20)[0]), np.array([[60.0, 128, 128], [90, 1, 1]])
    )
    assert max(harsh.getpixel((0, 0))) < 20
    flat = exchange_colour(Image.new("RGB", (8, 8), "grey"), donor)
    assert colour_statistics(flat)[0] == pytest.approx(donor[0], abs=1.5)


@pytest.mark.parametrize("mosaic", [0, 1])
def test_masks_and_gate_targets_move_with_the_image(mosaic):
    mask = disc((90, 120), (30, 40), 20)
    picture = InMemoryExample(np.dstack([mask * np.uint8(255)] * 3), mask)
    settings = TrainSettings(epochs=8, sizes=(128,))
    plain = {"colour_exchange": 0, "blur": 0}
    batch = batches_of([picture], settings, zoom=(0.7, 1.3), mosaic=mosaic, **plain)[0]
    assert {ndimage.label(mask[0] > 0.5)[1] > 2 for mask in batch.masks} == {bool(mosaic)}
    assert torch.allclose(batch.pixels[:, :1] / 255, batch.masks)
    assert not torch.equal(batch.masks[0], batch.masks[1])
    for moved, target in zip(batch.masks, batch.gate_targets, strict=True):
        assert np.array_equal(target[0], gate_target(moved[0].numpy() > 0.5, 4))


@pytest.mark.parametrize("change", ["noise", "sharpen"])
def test_noise_and_sharpening_add_contrast_between_neighbours(change):
    settings = TrainSettings(epochs=8, sizes=(224,))
    plain, changed = (
        batches_of(EXAMPLES, settings, colour_exchange=0, rotation=0, blur=0, **more)[0]
        for more in ({}, {change: 1})
    )
    before, after = (b.pixels.float().diff().abs().mean() for b in (plain, changed))
    assert after > 1.1 * before
    assert changed.pixels.float().mean() == pytest.approx(plain.pixels.float().mean(), abs=2)


@given(st.integers(0, 127), st.integers(0, 127), st.integers(4, 25))
def test_erasing_leaves_wall_where_a_polyp_was_and_the_rest_alone(y, x, radius):
    wall = (noise(0, (128, 128)) // 16 + [150, 70, 60]).astype(np.uint8)
    polyp = disc((128, 128), (y, x), radius)
    image = np.where(polyp[..., None], np.uint8(255), wall)
    erased = np.asarray(erase_polyps(Image.fromarray(image), Image.fromarray(polyp)), int)
    assert np.abs(erased - wall).max() < 25
    assert erased[polyp].std(0).mean() > 2
    far = ~disc((128, 128), (y, x), radius + 12)
    assert np.array_equal(erased[far], wall[far])


def test_an_erased_frame_has_no_mask_and_a_polyp_that_fills_the_view_is_kept():
    for radius, is_kept in ((12, False), (40, True)):
        picture = InMemoryExample(noise(0, (96, 96)), disc((96, 96), (48, 48), radius))
        batch = batches_of([picture], TrainSettings(epochs=8, sizes=(64,)), erase=1)[0]
        assert batch.masks.flatten(1).any(1).tolist() == [is_kept] * 8


@given(st.integers(0, 1000))
def test_an_old_scope_softens_a_frame_and_moves_nothing(seed):
    polyp = disc((128, 128), (40, 80), 20)
    image = (noise(0, (128, 128)) // 6 + np.where(polyp, 190, 40)[..., None]).astype(np.uint8)
    old = np.asarray(imitate_old_scope(Image.fromarray(image), np.random.default_rng(seed)), float)
    assert np.abs(np.diff(old, axis=1)).mean() < 0.8 * np.abs(np.diff(image / 1, axis=1)).mean()
    grey = old.mean(2)
    assert dice(grey > (grey[polyp].mean() + grey[~polyp].mean()) / 2, polyp) > 0.9


def test_old_scope_reaches_a_batch_only_when_asked_for():
    grainy = [InMemoryExample(noise(0, (64, 64)), np.zeros((64, 64)))]
    settings, plain = TrainSettings(epochs=8, sizes=(64,)), {"rotation": 0, "colour_exchange": 0}
    new, old = (batches_of(grainy, settings, blur=0, old_scope=c, **plain)[0] for c in (0, 1))
    assert old.pixels.float().std() < 0.7 * new.pixels.float().std()


def test_a_pasted_polyp_is_small_and_lies_under_its_mask_on_another_frame_s_wall():
    polyp = disc((128, 128), (60, 70), 30)
    image = np.where(polyp[..., None], (200, 160, 60), (200, 80, 60)).astype(np.uint8)
    wall = InMemoryExample(np.full_like(image, (200, 80, 120)), np.zeros_like(polyp))
    settings = TrainSettings(epochs=8, batch_size=16, sizes=(128,))
    plain = {"colour_exchange": 0, "blur": 0, "rotation": 0}
    batch = batches_of([InMemoryExample(image, polyp), wall], settings, paste=1, **plain)[0]
    pasted = [(p, m[0] > 0.5) for p, m in zip(batch.pixels, batch.masks, strict=True) if m.any()]
    assert len(pasted) == 8
    for pixels, mask in pasted:
        assert 0.001 < mask.float().mean() < 0.035
        assert dice((pixels[1] > 120).numpy(), mask.numpy()) > 0.85
        assert pixels[2].median() == 120


def test_an_unmasked_frame_teaches_presence_and_no_outline(tmp_path):
    path = write_image(tmp_path / "a.png", noise(0))
    settings = TrainSettings(epochs=2, batch_size=4, sizes=(64,))
    batch = batches_of([Unmasked(path, path, path), EXAMPLES[3]], settings)[0]
    assert batch.is_unmasked.sum() == 2
    logits, gate, presence = (
        torch.zeros(shape, requires_grad=True) for shape in ((4, 1, 16, 16), (4, 1, 2, 2), 4)
    )
    total_loss(Outputs(logits, [logits], gate, presence, logits), batch, settings).backward()
    for output in (logits, gate):
        assert torch.equal(output.grad.flatten(1).any(1), ~batch.is_unmasked)
    assert torch.equal(presence.grad < 0, batch.is_unmasked)


def test_the_peak_loss_minds_a_false_alarm_of_one_cell():
    empty = Batch(*torch.zeros(3, 1, 1, 64, 64), torch.tensor([False]))
    silent = torch.full((1, 1, 16, 16), -9.0)
    speck = silent.clone()
    speck[..., 5, 5] = 3

    def cost(logits, weight):
        settings = TrainSettings(peak_weight=weight, iou_on_empty=False)
        return total_loss(Outputs(logits, [logits], None, None, logits), empty, settings).item()

    assert cost(speck, 0) < 0.01
    assert cost(silent, 0.1) < 0.01
    assert cost(speck, 0.1) == pytest.approx(0.305, abs=0.01)


def test_multi_scale_uses_each_batch_at_every_size():
    batches = batches_of(EXAMPLES, TrainSettings(epochs=1, batch_size=4, sizes=(64, 96, 128)))
    assert [batches[step].masks.shape[-1] for step in range(len(batches))] == [64, 96, 128]
    assert batches[0].masks.amax((1, 2, 3)).tolist() == batches[2].masks.amax((1, 2, 3)).tolist()


def test_processes_share_out_the_frames():
    settings = TrainSettings(epochs=2, batch_size=2, sizes=(64,))
    alone, second = (
        batches_of(EXAMPLES, settings),
        batches_of(EXAMPLES, settings, world=World("cpu", 1, 2)),
    )
    assert len(second) == len(alone) / 2
    assert torch.equal(second[1].pixels, alone[3].pixels)


def test_the_schedule_rises_holds_and_falls():
    settings = TrainSettings(warmup_steps=3, decay=0.5)
    assert [rate_factor(s, s / 100, settings) for s in (0, 3, 50, 75)] == [0.25, 1, 1, 0.5]
    assert rate_factor(999, 0.999, TrainSettings()) == 1


def test_out_of_memory_once_gives_the_same_step_in_smaller_parts():
    settings = TrainSettings(epochs=1, batch_size=4, sizes=(64,), drop_path=0)

    def step(limit):
        def cramp(_, inputs):
            if len(inputs[0]) > limit:
                raise torch.OutOfMemoryError

        torch.manual_seed(0)
        network = BPTrans(TINY)
        network.register_forward_pre_hook(cramp)
        trainer = Trainer(network, settings, CPU, keep_statistics=True)
        (loss,) = trainer.losses(batches_of(EXAMPLES, settings))
        return loss, *network.cfm_out.weight.grad.ravel().tolist()

    assert step(2) == pytest.approx(step(4), abs=1e-4)
    with pytest.raises(BPTransError, match="no memory left"):
        step(0)


def test_a_loss_that_is_not_finite_stops_the_run():
    settings, network = TrainSettings(sizes=(64,)), BPTrans(TINY)
    network.cfm_out.bias.data.fill_(math.nan)
    with pytest.raises(BPTransError, match="not finite"):
        next(Trainer(network, settings, CPU).losses(batches_of(EXAMPLES, settings)))


def test_frames_in_memory_reach_a_gpu_through_threads_unchanged(monkeypatch):
    threads = set()

    class Watched(InMemoryExample):
        def read(self):
            threads.add(threading.current_thread())
            return super().read()

    monkeypatch.setattr("napari_bptrans.training.loop.usable_cores", lambda: 4)
    settings = TrainSettings(epochs=6, batch_size=3, sizes=(64,))
    watched = batches_of([Watched(x.image, x.mask) for x in EXAMPLES], settings)
    loaded, plain = list(load_batches(watched, 2, World("cuda:0"))), batches_of(EXAMPLES, settings)
    assert 1 <= len(threads - {threading.current_thread()}) <= 3
    for step, batch in zip(range(2, len(plain)), loaded, strict=True):
        assert torch.equal(batch.pixels, plain[step].pixels)


def test_a_slow_first_batch_takes_nothing_from_the_time_budget(monkeypatch):
    now = [0.0]

    def slow_start(*arguments):
        now[0] = 100
        yield from load_batches(*arguments)

    monkeypatch.setattr("napari_bptrans.training.loop.time.monotonic", lambda: now[0])
    monkeypatch.setattr("napari_bptrans.training.loop.load_batches", slow_start)
    settings = TrainSettings(epochs=4, batch_size=2, sizes=(64,))
    trainer = Trainer(BPTrans(TINY), settings, CPU)
    for _ in trainer.losses(batches_of(EXAMPLES, settings), seconds=10):
        now[0] += 4
    assert trainer.step == 3
