"""Stack a memory-mapped FITS cube of 16-bit frames, and so reject cosmic rays.

The frames are synthetic, and are written to a temporary folder.
"""

import tempfile
from pathlib import Path

import numpy as np
from astropy.io import fits

import fastgrad

SKY = 40000


def write_frames(path: Path) -> None:
    rng = np.random.default_rng(0)
    frames = rng.normal(SKY, 30, (15, 1024, 1024)).astype(np.uint16)
    frames[rng.random(frames.shape) < 0.001] = 65535
    fits.writeto(path, frames)


def stack(path: Path) -> np.ndarray:
    # FITS stores uint16 as big-endian int16 plus BZERO. Left unscaled, the file is only mapped.
    with fits.open(path, memmap=True, do_not_scale_image_data=True) as file:
        return fastgrad.nanmedian(file[0].data, axis=0) + file[0].header["BZERO"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_frames(path := Path(folder, "frames.fits"))
        stacked, frames = stack(path), fits.getdata(path)
    np.testing.assert_array_equal(stacked, np.median(frames, axis=0))
    print(f"Peak over the sky: {frames.max() - SKY} in a frame, {stacked.max() - SKY} stacked")


if __name__ == "__main__":
    main()
