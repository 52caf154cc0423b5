"""The cost an image, and the peak memory, at 2,000 and at 20,000 files.

python benchmarks/scale.py
"""

import tempfile
from pathlib import Path

from material import Cost, bptrans, data, hardware

from napari_bptrans.exchange.settings import Format
from napari_bptrans.sources.dataset import find_pairs

COUNTS = (2_000, 20_000)


def costs(folder: Path, count: int) -> dict[str, Cost]:
    pairs = find_pairs(data("test/clinicdb"))[::3] + find_pairs(data("test/polyp-free"))
    for number in range(count):
        path = folder / "in" / f"day{number // 500}" / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        # Bytes after a JPEG's end make each file different, and change no pixel.
        path.write_bytes(pairs[number % len(pairs)].image.read_bytes() + str(number).encode())
    project = folder / "project"
    found = {"segment": bptrans("segment", folder / "in", "--project", project)}
    found["status"] = bptrans("status", project)
    for kind in Format:
        found[f"export {kind}"] = bptrans(
            "export", project, "--format", kind, "--out", folder / kind
        )
    return found


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        bptrans("evaluate", data("as-saved/clinicdb-tiff"))  # Prepares the model, once.
        small, large = (costs(Path(scratch, str(count)), count) for count in COUNTS)
    print(f"{hardware()}; {COUNTS[0]:,} files against {COUNTS[1]:,}, start-up included")
    for name, few in small.items():
        many = large[name]
        each = 1000 * few.seconds / COUNTS[0], 1000 * many.seconds / COUNTS[1]
        print(
            f"{name:<12}{each[0]:6.2f} and {each[1]:5.2f} ms an image ({each[1] / each[0]:.2f}x);"
            f"{few.megabytes:5.0f} and {many.megabytes:.0f} MB "
            f"({many.megabytes / few.megabytes:.2f}x)"
        )
