"""What a block has taken and left."""

from collections import Counter, defaultdict


class Report:
    """`taken` and `left` count calls by function."""

    def __init__(self) -> None:
        self.taken: Counter[str] = Counter()
        # By function and reason. Its `+=` runs no Python code, so no other thread gets in between.
        self.reasons: defaultdict[tuple[str, str], int] = defaultdict(int)

    def count_taken(self, function: str) -> None:
        self.taken.setdefault(function, 0)  # which makes the same true of a counter
        self.taken[function] += 1

    @property
    def left(self) -> Counter[str]:
        left: Counter[str] = Counter()
        for (function, _), calls in self.reasons.copy().items():
            left[function] += calls
        return left

    def __repr__(self) -> str:
        taken, left = self.taken, self.left
        if not (functions := sorted({*taken, *left})):
            return "fastgrad saw no call that it could take."
        commonest = dict(sorted(self.reasons, key=self.reasons.__getitem__))
        rows = [("function", "taken", "left", "commonest reason")]
        rows += [(f, f"{taken[f]:,}", f"{left[f]:,}", commonest.get(f, "")) for f in functions]
        width = max(len(row[0]) for row in rows)
        return "\n".join(
            "{:{}} {:>9} {:>9}  {}".format(f, width, *more).rstrip() for f, *more in rows
        )
