"""The units of astropy and pint: taking them off an array, and putting them on a result."""

import importlib
from typing import Any, NamedTuple

import numpy as np

from fastgrad._inputs.origins import is_instance, is_masked


class Unit(NamedTuple):
    unit: Any
    pint_quantity: type | None = None  # each registry has a class of its own
    on_results: bool = True

    def attach(self, array: Any) -> Any:
        if self.pint_quantity:
            return self.pint_quantity(array, self.unit)
        data = np.asarray(array)
        units = importlib.import_module("astropy.units")
        quantity = units.Quantity(data, self.unit, data.dtype, copy=False, subok=True)
        if not is_masked(array):
            return quantity
        masked = importlib.import_module("astropy.utils.masked")
        return masked.Masked(quantity, np.ma.getmaskarray(array).copy())

    def of_differences(self) -> "Unit":
        """Return the unit of a spread. It differs on a scale with an offset or a logarithm."""
        if not self.pint_quantity:
            return self._replace(unit=getattr(self.unit, "function_unit", self.unit))
        step = self.attach(3.0) - self.attach(1.0)
        # pint turns a difference of levels, such as dBm, into a ratio.
        return self._replace(unit=step.units if step.magnitude == 2 else "decibel")

    def convert(self, array: np.ndarray, to: "Unit") -> np.ndarray:
        if self.unit == to.unit:
            return array
        converted = np.asarray(split_unit(self.attach(np.asarray(array)).to(to.unit))[0])
        return np.ma.MaskedArray(converted, np.ma.getmask(array)) if is_masked(array) else converted


def split_unit(value: Any) -> tuple[Any, Unit | None]:
    """Return what is left of `value` without its unit, which may still have a mask."""
    if is_instance(value, "astropy.units", "Quantity"):
        return value.value, Unit(value.unit)
    if is_instance(value, "pint.facets.plain", "PlainQuantity"):
        return value.magnitude, Unit(value.units, type(value))
    if is_instance(value, "astropy.table.column", "BaseColumn"):
        return value.data, None if value.unit is None else Unit(value.unit)
    if is_instance(value, "astropy.nddata", "NDData"):
        return value, None if value.unit is None else Unit(value.unit, on_results=False)
    return value, None
