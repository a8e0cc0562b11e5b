"""Make a scaled, clipped and weighted master flat from FITS files, beside ccdproc.

Name the files as arguments. With none, synthetic 16-bit frames go to a temporary folder.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import ccdproc
import numpy as np
from astropy.io import fits
from astropy.nddata import CCDData

import fastgrad


def write_frames(folder: Path, count: int = 20, side: int = 1024) -> list[Path]:
    """A fading twilight sky through a vignetted lens, with a cosmic ray in one reading of 1,000."""
    rng, paths = np.random.default_rng(0), [folder / f"{i}.fits" for i in range(count)]
    response = 1 - 0.2 * np.hypot(*np.indices((side, side)) / side - 0.5) ** 2
    for path, level in zip(paths, np.linspace(45000, 15000, count), strict=True):
        frame = rng.normal(level * response, level**0.5).astype(np.uint16)
        frame[rng.random(frame.shape) < 0.001] = 65535
        fits.writeto(path, frame)
    return paths


def with_fastgrad(paths: list[Path]) -> np.ndarray:
    # FITS stores uint16 as big-endian int16 plus BZERO. Left unscaled, a file is only mapped.
    with ExitStack() as stack:
        files = [fits.open(path, memmap=True, do_not_scale_image_data=True) for path in paths]
        images = [stack.enter_context(file)[0] for file in files]
        frames = [image.data for image in images]
        scale = np.array([image.header.get("BSCALE", 1) for image in images])
        zero = np.array([image.header.get("BZERO", 0) for image in images])
        levels = np.array([fastgrad.nanmedian(frame) for frame in frames]) * scale + zero
        # Each frame is divided by its level. The brighter ones are then less noisy, and weigh more.
        scaling = {"gain": scale / levels, "offset": zero / levels, "weights": levels}
        clipping = {"sigma": 5, "maxiters": 1, "stdfunc": "mad_std"}
        return fastgrad.sigma_clipped_stats(frames, 0, **scaling, **clipping).mean


def with_ccdproc(paths: list[Path]) -> np.ndarray:
    """It clips once, before its own scaling. Its functions are fastest when given by name."""
    frames = [fits.getdata(path) for path in paths]
    levels = np.array([np.median(frame) for frame in frames])
    scaled = [CCDData(frame / level, unit="") for frame, level in zip(frames, levels, strict=True)]
    combiner = ccdproc.Combiner(scaled)
    combiner.sigma_clipping(low_thresh=5, high_thresh=5, func="median", dev_func="mad_std")
    # Its mean would still divide by the weights of what it has clipped.
    combiner.weights = levels[:, None, None] * ~combiner.data_arr.mask
    return combiner.average_combine().data


def timed(combine: Callable[[list[Path]], np.ndarray], paths: list[Path], label: str) -> np.ndarray:
    start = time.perf_counter()
    master = combine(paths)
    print(f"{label:44}{time.perf_counter() - start:7.3f} s")
    return master


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(name) for name in sys.argv[1:]] or write_frames(Path(folder))
        print(f"From opening {len(paths)} files to having the master flat:")
        timed(with_fastgrad, paths, "fastgrad, loading or compiling its kernels")
        master = timed(with_fastgrad, paths, "fastgrad, again")
        theirs = timed(with_ccdproc, paths, "ccdproc")
    # Ours scales in float32, so a reading that lies right on a bound can fall on its other side.
    assert np.isclose(master, theirs, rtol=1e-6).mean() > 0.9999
    print(f"They agree. The master flat runs from {master.min():.3f} to {master.max():.3f}.")


if __name__ == "__main__":
    main()
