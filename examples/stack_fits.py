"""Make a sigma-clipped master frame from FITS files, and time that beside `ccdproc.combine`.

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

import fastgrad


def write_frames(folder: Path, count: int = 20, side: int = 1024) -> list[Path]:
    """A sky, with a cosmic ray in one reading of a thousand."""
    rng, paths = np.random.default_rng(0), [folder / f"{i}.fits" for i in range(count)]
    for path in paths:
        frame = rng.normal(40000, 30, (side, side)).astype(np.uint16)
        frame[rng.random(frame.shape) < 0.001] = 65535
        fits.writeto(path, frame)
    return paths


def with_fastgrad(paths: list[Path]) -> np.ndarray:
    # FITS stores uint16 as big-endian int16 plus BZERO. Left unscaled, a file is only mapped.
    with ExitStack() as stack:
        files = [fits.open(path, memmap=True, do_not_scale_image_data=True) for path in paths]
        images = [stack.enter_context(file)[0] for file in files]
        scalings = {(one.header.get("BSCALE", 1), one.header.get("BZERO", 0)) for one in images}
        if len(scalings) > 1:
            sys.exit(f"The files differ in BSCALE and BZERO: {sorted(scalings)}")
        ((scale, zero),), frames = scalings, [image.data for image in images]
        stats = fastgrad.sigma_clipped_stats(frames, 0, sigma=5, maxiters=1, stdfunc="mad_std")
    return stats.mean * scale + zero


def with_ccdproc(paths: list[Path]) -> np.ndarray:
    """It clips once. Its functions are given by name, which is its fastest way."""
    master = ccdproc.combine(
        [str(path) for path in paths],
        unit="adu",
        sigma_clip=True,
        sigma_clip_low_thresh=5,
        sigma_clip_high_thresh=5,
        sigma_clip_func="median",
        sigma_clip_dev_func="mad_std",
    )
    return master.data


def timed(combine: Callable[[list[Path]], np.ndarray], paths: list[Path], label: str) -> np.ndarray:
    start = time.perf_counter()
    master = combine(paths)
    print(f"{label:44}{time.perf_counter() - start:7.3f} s")
    return master


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(name) for name in sys.argv[1:]] or write_frames(Path(folder))
        print(f"From opening {len(paths)} files to having the master frame:")
        timed(with_fastgrad, paths, "fastgrad, loading or compiling its kernels")
        master = timed(with_fastgrad, paths, "fastgrad, again")
        theirs = timed(with_ccdproc, paths, "ccdproc.combine")
    np.testing.assert_allclose(master, theirs, rtol=4 * np.finfo(master.dtype).eps)
    print(f"They agree. The master frame runs from {master.min():.1f} to {master.max():.1f}.")


if __name__ == "__main__":
    main()
