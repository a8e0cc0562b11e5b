"""What every layer shares: the records, the back ends' protocol, shapes and dtypes."""
