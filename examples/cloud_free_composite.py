"""Build a cloud-free composite from a year of scenes, lazily, with xarray and Dask.

The scenes are synthetic: one landscape, under random clouds and with gaps in the swath.
"""

import numpy as np
import xarray as xr

import fastgrad.xarray

DATES, SIDE, NODATA = 36, 512, 0


def observe(land: np.ndarray) -> xr.Dataset:
    rng = np.random.default_rng(0)
    cloudy = (rng.random((DATES, SIDE // 32, SIDE // 32)) < 0.55).repeat(32, 1).repeat(32, 2)
    scenes = np.where(cloudy, 9000, land + rng.integers(-20, 21, cloudy.shape)).astype(np.uint16)
    scenes[::3, :, : SIDE // 4] = NODATA
    dims = "time", "y", "x"
    red = xr.DataArray(scenes, dims=dims, attrs={"nodata": NODATA})
    return xr.Dataset({"red": red, "cloudy": (dims, cloudy)}).chunk(time=1)


def main() -> None:
    rows, columns = fastgrad.meshgrid(*[np.linspace(0, 9, SIDE)] * 2)
    land = np.rint(1500 + 800 * np.sin(rows) * np.cos(columns))
    year = observe(land)

    naive = fastgrad.xarray.nanmedian(year.red, "time")
    clear = fastgrad.xarray.nanmedian(year.red, "time", where=~year.cloudy)
    errors = [float(abs(composite - land).max()) for composite in (naive, clear)]
    print(f"Worst error: {errors[0]:.0f} with clouds, {errors[1]:.0f} with the cloud mask")
    assert errors[1] <= 20


if __name__ == "__main__":
    main()
