"""The table of statistics. Every back end and every library reads a statistic from its row."""

import math

from fastgrad._core import records
from fastgrad._core.dtypes import FLOAT64, INT64, RANKED
from fastgrad._math import robust

# Medians and quantiles, whether of slices, groups or windows. Each back end selects them itself.
QUANTILE = records.Statistic(
    "quantile",
    results=(
        records.Result("values", records.LOCATION),
        records.Result("index", records.PLAIN, INT64, ("return_index",), blank=-1, tail=(2,)),
        records.Result(
            "weight", records.PLAIN, FLOAT64, ("return_index", "return_weight"), 0, is_scalar=False
        ),
    ),
    dtypes=RANKED,
)
NANMAD = records.Statistic(
    "nanmad",
    results=(records.Result("mad", records.SPREAD),),
    options=("scale",),
    formula=robust.nanmad,
    needs=(records.DEVIATIONS,),
    gradient=robust.nanmad_grad,
    of_wide_integers=robust.nanmad_of_wide_integers,
)
TRIMMED_MEAN = records.Statistic(
    "trimmed_mean",
    results=(records.Result("mean", records.LOCATION),),
    options=("trim",),
    formula=robust.trimmed_mean,
    needs=(records.RANKS,),
    gradient=robust.trimmed_mean_grad,
)
SIGMA_CLIPPED_STATS = records.Statistic(
    "sigma_clipped_stats",
    results=(
        records.Result("mean", records.LOCATION),
        records.Result("median", records.LOCATION),
        records.Result("std", records.SPREAD),
        records.Result("count", records.PLAIN, INT64, ("return_bounds",), blank=0),
        records.Result("lower", records.LOCATION, FLOAT64, ("return_bounds",), inward=math.inf),
        records.Result("upper", records.LOCATION, FLOAT64, ("return_bounds",), inward=-math.inf),
    ),
    options=("sigma_lower", "sigma_upper", "maxiters", "by_mean", "by_mad"),
    formula=robust.sigma_clipped_stats,
    needs=(records.SQUARES,),
    gradient=robust.sigma_clipped_stats_grad,
    held=("lower", "upper"),
    hessian=robust.std_hessian,
)

ROBUST = {row.name: row for row in (NANMAD, TRIMMED_MEAN, SIGMA_CLIPPED_STATS)}
