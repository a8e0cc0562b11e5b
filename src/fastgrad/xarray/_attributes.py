"""The attributes that say how a variable is packed: reading them, and writing a result's.

The rule is that decoding a result gives the result of the decoded input.
"""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from fastgrad._core.dtypes import has_nan, kind
from fastgrad._core.records import PLAIN, SPREAD, Sentinels
from fastgrad._inputs.containers import Reader
from fastgrad._inputs.options import as_number, as_sentinels
from fastgrad._inputs.sentinels import matchable, unequal

SENTINELS = ("_FillValue", "missing_value", "nodata")
_ECHOES = ("fill_value", "nodatavals")  # other readers repeat the sentinel under these names
_RANGES = ("valid_min", "valid_max", "valid_range", "actual_range")
_PACKING = (*SENTINELS, "scale_factor", "add_offset", "_Unsigned")
_OF_LOCATIONS = (*_RANGES, "add_offset", "offsets", "calendar", "flag_values", "flag_meanings")
_OTHER_SIGN = {("i", "true"): "u", ("u", "false"): "i"}  # by the kind and `_Unsigned`


class Packed(NamedTuple):
    """A variable as the statistics take it."""

    variable: xr.Variable  # of a NumPy dtype, in the sign that `_Unsigned` gives it
    attrs: dict[str, Any]  # those that are still true of that
    nodata: Sentinels

    @property
    def is_reversed(self) -> bool:
        """Say whether decoding turns the order of the values around."""
        return self.number("scale_factor", 1) < 0

    def number(self, name: str, default: float) -> Any:
        return as_number(self.attrs.get(name, default), f"the attribute {name}")

    @property
    def mark(self) -> Any:
        """Return the value that marks the gaps of a result in the variable's own dtype, if any."""
        held = matchable(self.nodata, self.variable.dtype)
        is_declared = any(name in self.attrs for name in SENTINELS)
        return held[0][()] if held and is_declared and not has_nan(self.variable.dtype) else None

    def decoded(self) -> xr.Variable:
        """Sentinels are not replaced: `present` finds them."""
        scale, offset = self.number("scale_factor", 1), self.number("add_offset", 0)
        is_packed = (scale, offset) != (1, 0)
        return self.variable.astype(float) * scale + offset if is_packed else self.variable

    def present(self) -> xr.Variable:
        options = {"kwargs": {"sentinels": self.nodata}, "output_dtypes": [bool]}
        differs = xr.apply_ufunc(unequal, self.variable, dask="parallelized", **options)
        return differs & self.variable.notnull()


def with_numpy_dtype(variable: xr.Variable, name: str) -> xr.Variable:
    """pandas' dtypes are read as the top-level functions read them."""
    if isinstance(variable.dtype, np.dtype):
        return variable
    return xr.Variable(variable.dims, Reader(name).unpack(variable.data).array, variable.attrs)


def _in_sign(numbers: Any, stored: np.dtype, meant: np.dtype) -> Any:
    """Give each number that the stored dtype holds the same bits in the dtype that is meant."""
    held = [matchable((each,), stored) or [each] for each in numbers]
    return [
        np.asarray(one).astype(meant) if isinstance(one, np.ndarray) else one for (one,) in held
    ]


def _check_not_stale(attrs: dict[str, Any], name: str) -> None:
    """Arithmetic on integers keeps their attributes, and can make true zeros."""
    for key in SENTINELS:
        given = np.asarray(attrs.get(key, ()))
        if given.dtype.kind in "iu" and (given == 0).any():
            advice = "pass nodata=0 to skip its zeros, or nodata=() to keep them"
            raise ValueError(
                f"{name} holds floats, but its attribute {key} is the integer 0, as arithmetic "
                f"leaves it; {advice if name == 'x' else 'make it 0.0, or drop it'}"
            )


def read(given: xr.Variable, name: str, nodata: Any = None) -> Packed:
    """A `nodata` that the call gives takes the place of the attributes'."""
    variable = with_numpy_dtype(given, name)
    stored = variable.dtype
    attrs = {k: v for k, v in variable.attrs.items() if v is not None or k not in _PACKING}
    if stored.kind == "b":  # a comparison keeps the attributes of what it compared
        attrs = {key: value for key, value in attrs.items() if key not in (*_PACKING, *_RANGES)}
    if nodata is None and given.dtype.kind == "f" and name != "weights":
        _check_not_stale(attrs, name)
    sentinels = {"nodata": as_sentinels(nodata)}
    if nodata is None:
        sentinels = {k: as_sentinels(attrs.get(k), f"the attribute {k}") for k in SENTINELS}

    if letter := _OTHER_SIGN.get((stored.kind, str(attrs.pop("_Unsigned", "")))):
        meant = np.dtype(f"{letter}{stored.itemsize}")
        data = variable.data.view(meant.newbyteorder(stored.byteorder))
        variable = xr.Variable(variable.dims, data)
        for key in set(sentinels) - {"missing_value"}:  # which xarray takes as it stands
            sentinels[key] = as_sentinels(_in_sign(sentinels[key], stored, meant))
        for key in set(_RANGES) & set(attrs):
            ends = np.array(_in_sign(as_sentinels(attrs[key], key), stored, meant))
            attrs[key] = ends.reshape(np.shape(attrs[key]))[()]
    listed = [each for some in sentinels.values() for each in some]
    skipped = [each for each in listed if each == each or nodata is not None]
    return Packed(variable, attrs, tuple(dict.fromkeys(skipped)))


def declares_gaps(variable: xr.Variable) -> bool:
    """Say whether its attributes allow missing entries, or did so before it was decoded."""
    is_nullable = not isinstance(variable.dtype, np.dtype)
    return is_nullable or any(k in variable.attrs or k in variable.encoding for k in SENTINELS)


def without_packing(attrs: dict[str, Any]) -> dict[str, Any]:
    """Drop the attributes that no longer hold once the values have been decoded."""
    is_scaled = "scale_factor" in attrs or "add_offset" in attrs
    stale = (*_PACKING, *_ECHOES, *_RANGES * is_scaled)
    return {key: value for key, value in attrs.items() if key not in stale}


def before_scaling(packed: Packed) -> Packed:
    """A `gain` or an `offset` outdates what the attributes say of the values."""
    if stated := sorted({"scale_factor", "add_offset"} & set(packed.attrs)):
        raise ValueError(
            f"x has the attribute {stated[0]}, so gain and offset are ambiguous; decode it first, "
            "as xarray.decode_cf does"
        )
    return packed._replace(attrs={k: v for k, v in packed.attrs.items() if k not in _RANGES})


def _of_a_spread(attrs: dict[str, Any]) -> dict[str, Any]:
    attrs = {key: value for key, value in attrs.items() if key not in _OF_LOCATIONS}
    if "scale_factor" in attrs:
        attrs["scale_factor"] = np.abs(attrs["scale_factor"])
    if " since " in str(attrs.get("units")):  # a spread of dates is a duration
        attrs["units"] = attrs["units"].partition(" since ")[0]
    if attrs.get("units_metadata") == "temperature: on_scale":
        attrs["units_metadata"] = "temperature: difference"
    return attrs


def _gap_mark(packed: Packed, dtype: np.dtype, fill_value: Any) -> Any:
    """Return a value that the gaps of a result may hold and nothing else does, or else None."""
    fill = matchable((as_number(fill_value, "fill_value"),), dtype)
    if fill and not unequal(fill[0], packed.nodata):
        return fill[0][()]
    return dtype.type(np.nan) if kind(dtype) == "f" else packed.mark


def result_attrs(packed: Packed, meaning: str, dtype: np.dtype, fill_value: Any) -> dict[str, Any]:
    if meaning == PLAIN:
        return {}
    # GDAL's statistics are those of the input.
    attrs = {k: v for k, v in packed.attrs.items() if not str(k).startswith("STATISTICS_")}
    if attrs.get("dtype") == "bool" and kind(dtype) == "f":  # how xarray stores bools
        del attrs["dtype"]
    if marked := [key for key in SENTINELS if key in attrs]:
        mark = _gap_mark(packed, dtype, fill_value)
        attrs.update(dict.fromkeys(marked, mark))
        stale = (*_ECHOES, *marked) if mark is None else _ECHOES
        attrs = {key: value for key, value in attrs.items() if key not in stale}
    return _of_a_spread(attrs) if meaning == SPREAD else attrs
