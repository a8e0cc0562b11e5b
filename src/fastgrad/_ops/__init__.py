"""The public functions, and the primitives behind them: checks, shapes and rules. No kernels."""
