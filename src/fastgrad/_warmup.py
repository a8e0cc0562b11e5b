def warmup() -> None:
    raise NotImplementedError
