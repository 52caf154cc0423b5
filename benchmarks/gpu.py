"""Speed on a GPU, and parity with float32 on the CPU. It needs torch's stack, and no data.

PYTHONPATH=src python benchmarks/gpu.py [DEVICE]

Offline, BPTRANS_ENCODER_FILE must name the encoder of ``accurate``.
"""

import sys

import numpy as np
from baseline import Baseline, decoded
from material import on_screen

from napari_bptrans import Segmenter
from napari_bptrans.masks.metrics import score_frame
from napari_bptrans.sources.synthetic import FRAMES, synthetic_frame

if __name__ == "__main__":
    device = sys.argv[1] if sys.argv[1:] else "cuda"
    frames = [on_screen(synthetic_frame(index)[0]) for index in range(FRAMES)]
    baseline = Baseline(frames, device)
    for model in ("fast", "accurate"):
        sides = [Segmenter.load(model, name) for name in (device, "cpu")]
        decoded(baseline, sides[0], frames * 8)
        pairs = zip(*(side.segment_many(frames) for side in sides), strict=True)
        dice = np.mean([score_frame(a.labels, b.labels).dice for a, b in pairs])
        print(f"{model}: Dice of its masks with the CPU's, {dice:.4f}")
