"""What each result of a statistic is, which decides the unit and the attributes that it gets."""

LOCATION = "location"  # on the scale of the values, and moved by an offset as they are
SPREAD = "spread"  # a difference of values, which an offset does not move
COUNT = "count"  # or a position, or a share: a plain number

_PICKED = (LOCATION, COUNT, COUNT)  # with `return_index`
MEANINGS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("nanmedian", "median", "nanquantile", "quantile"), _PICKED),
    **dict.fromkeys(("group_nanmedian", "group_nanquantile"), _PICKED),
    **dict.fromkeys(("median_filter", "quantile_filter", "move_median", "move_quantile"), _PICKED),
    "nanmad": (SPREAD,),
    "trimmed_mean": (LOCATION,),
    "sigma_clipped_stats": (LOCATION, LOCATION, SPREAD, COUNT, LOCATION, LOCATION),
}
