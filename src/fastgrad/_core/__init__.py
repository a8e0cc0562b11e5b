"""What every layer shares: shapes, dtypes, scalar formulas, and the back ends' protocol."""
