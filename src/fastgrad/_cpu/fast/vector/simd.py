"""256-bit vectors. LLVM lowers them for any CPU; two steps have a shorter way with AVX2.

A pointer's format decides the lanes of what it loads. Operators work lane by lane and repeat a
scalar on their right. A comparison gives a mask: -1 where it holds, and 0 elsewhere.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import models, register_model

from fastgrad._cpu.fast.vector.pointers import VECTOR_BYTES, PointerType, read, slot
from fastgrad._cpu.fast.vector.primitives import I8, I32, I64, Builder, Definition, Value, primitive
from fastgrad._runtime.machine_code import target

_ZERO = I64(0)


class VectorType(types.Type):
    def __init__(self, itemsize: int, floating: bool = False) -> None:
        self.itemsize, self.floating, self.lanes = itemsize, floating, VECTOR_BYTES // itemsize
        super().__init__(f"{'f' if floating else 'i'}{itemsize}_vector")

    @property
    def llvm(self) -> ir.VectorType:
        integer = ir.IntType(8 * self.itemsize)
        floats = {4: ir.FloatType(), 8: ir.DoubleType()}
        return ir.VectorType(floats[self.itemsize] if self.floating else integer, self.lanes)


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, vector.llvm)


def vector_of(pointer: PointerType) -> VectorType:
    """Halves and complex numbers load as plain bits."""
    return VectorType(min(pointer.itemsize, 8), pointer.format in ("f4", "f8"))


def _shuffle(b: Builder, first: Value, second: Value, picks: Sequence[int]) -> Value:
    return b.shuffle_vector(first, second, ir.VectorType(I32, len(picks))(list(picks)))


def _spread(b: Builder, value: Value, vector: VectorType) -> Value:
    if isinstance(value.type, ir.VectorType):
        return value
    convert = b.sitofp if vector.floating else b.trunc
    element = (convert if isinstance(value.type, ir.IntType) else b.fpext)(
        value, vector.llvm.element
    )
    single = b.insert_element(vector.llvm(ir.Undefined), element, I32(0))
    return _shuffle(b, single, single, [0] * vector.lanes)


def _write(b: Builder, address: Value, value: Value, align: int = 1) -> Value:
    return b.store(value, slot(b, address, value.type, _ZERO), align=align)


@primitive(PointerType, types.Number)
def splat(like: PointerType, value: Any) -> Definition:
    vector = vector_of(like)
    return vector, lambda b, like, value: _spread(b, value, vector)


@primitive(PointerType)
def lane_numbers(like: PointerType) -> Definition:
    vector = vector_of(like)
    return vector, lambda b, like: vector.llvm(list(range(vector.lanes)))


@primitive(PointerType)
def load(pointer: PointerType) -> Definition:
    vector = vector_of(pointer)
    return vector, lambda b, p: read(b, p, vector.llvm, _ZERO)


@primitive(PointerType)
def repeat(pointer: PointerType) -> Definition:
    """Load one element into every lane."""
    vector = vector_of(pointer)
    parts = pointer.itemsize // vector.itemsize

    def emit(b: Builder, p: Value) -> Value:
        element = read(b, p, ir.VectorType(vector.llvm.element, parts), _ZERO)
        return _shuffle(b, element, element, [lane % parts for lane in range(vector.lanes)])

    return vector, emit


@primitive(PointerType, PointerType, types.Boolean)
def load_as(pointer: PointerType, like: PointerType, swapped: Any) -> Definition:
    """Load as many elements as `like` has lanes, and widen them; bits by their sign."""
    vector = vector_of(like)

    def emit(b: Builder, p: Value, like: Value, swapped: Value) -> Value:
        bits = 8 * min(pointer.itemsize, 8)  # as in `load`, a complex128 is two lanes
        stored = pointer.stored_type(b) if vector.floating else ir.IntType(bits)
        value = read(b, p, ir.VectorType(stored, vector.lanes), _ZERO)
        if vector.floating:
            return b.fpext(pointer.decode(b, value), vector.llvm)
        if pointer.itemsize > 1:
            name = f"llvm.bswap.v{vector.lanes}i{bits}"
            value = b.select(swapped, b.llvm(name, value.type, value), value)
        return b.sext(value, vector.llvm)

    return vector, emit


@primitive(PointerType, VectorType)
def store(pointer: PointerType, vector: VectorType) -> Definition:
    return types.none, _write


@primitive(PointerType, VectorType)
def stream(pointer: PointerType, vector: VectorType) -> Definition:
    """Store past the caches, to an aligned address. Other threads see it after `fence`."""

    def emit(b: Builder, p: Value, value: Value) -> None:
        hint = b.module.add_metadata([I32(1)])
        _write(b, p, value, VECTOR_BYTES).set_metadata("nontemporal", hint)

    return types.none, emit


@primitive()
def fence() -> Definition:
    return types.none, lambda b: b.fence("seq_cst")


def mover(size: int) -> Any:
    """Make a primitive `(out, source)` that copies `size` bytes."""

    @primitive(PointerType, PointerType)
    def move(out: PointerType, source: PointerType) -> Definition:
        return types.none, lambda b, p, q: _write(b, p, read(b, q, ir.VectorType(I8, size), _ZERO))

    return move


def _lanewise(function: Any, emit: Callable[[Builder, Value, Value], Value]) -> None:
    def define(vector: VectorType, other: Any) -> Definition:
        return vector, lambda b, left, right: emit(b, left, _spread(b, right, vector))

    for other in (VectorType, types.Integer):
        primitive(VectorType, other, of=function)(define)


def _add(b: Builder, x: Value, y: Value) -> Value:
    return b.add(x, y) if isinstance(x.type.element, ir.IntType) else b.fadd(x, y)


def _method(name: str) -> Callable[[Builder, Value, Value], Value]:
    return lambda b, x, y: getattr(b, name)(x, y)


def _comparison(symbol: str) -> Callable[[Builder, Value, Value], Value]:
    return lambda b, x, y: b.sext(b.icmp_signed(symbol, x, y), x.type)


for _name in ("add", "sub", "and_", "or_", "xor"):
    for _function in (_name, "i" + _name.rstrip("_")):
        _lanewise(getattr(operator, _function), _add if _name == "add" else _method(_name))
for _name, _symbol in {"lt": "<", "le": "<=", "eq": "==", "gt": ">", "ge": ">="}.items():
    _lanewise(getattr(operator, _name), _comparison(_symbol))


@primitive(VectorType, of=operator.invert)
def _invert(vector: VectorType) -> Definition:
    return vector, lambda b, value: b.not_(value)


def _signs(b: Builder, mask: Value) -> Value:
    return b.icmp_signed("<", mask, mask.type(0))


@primitive(VectorType, VectorType, VectorType)
def blend(mask: VectorType, chosen: VectorType, other: VectorType) -> Definition:
    """Take `chosen` in the lanes where `mask` is negative, and `other` in the rest."""
    return chosen, lambda b, mask, chosen, other: b.select(_signs(b, mask), chosen, other)


def _fold(vector: VectorType, combine: Callable[[Builder, Value, Value], Value]) -> Definition:
    def emit(b: Builder, value: Value) -> Value:
        while (n := value.type.count) > 1:
            parts = [_shuffle(b, value, value, range(a, a + n // 2)) for a in (0, n // 2)]
            value = combine(b, *parts)
        value = b.extract_element(value, I32(0))
        return value if vector.floating else b.sext(value, I64)

    return types.float64 if vector.floating else types.int64, emit


def _smaller(b: Builder, x: Value, y: Value) -> Value:
    return b.select(b.icmp_signed("<", x, y), x, y)


def _larger(b: Builder, x: Value, y: Value) -> Value:
    return b.select(b.icmp_signed("<", x, y), y, x)


@primitive(VectorType)
def total(vector: VectorType) -> Definition:
    return _fold(vector, _add)


@primitive(VectorType)
def smallest(vector: VectorType) -> Definition:
    return _fold(vector, _smaller)


@primitive(VectorType)
def largest(vector: VectorType) -> Definition:
    return _fold(vector, _larger)


@primitive(PointerType, VectorType, VectorType, types.Boolean)
def extreme(like: PointerType, vector: VectorType, other: VectorType, larger: Any) -> Definition:
    """Take `np.minimum` or `np.maximum` of elements like these, so that a NaN wins."""

    def emit(b: Builder, p: Value, x: Value, y: Value, larger: Value) -> Value:
        integer = b.icmp_signed if like.format[0] == "i" else b.icmp_unsigned
        compare = b.fcmp_ordered if vector.floating else integer
        beyond = b.select(b.select(larger, compare(">", x, y), compare("<", x, y)), x, y)
        if not vector.floating:
            return beyond
        # Without the fence, LLVM joins the two choices into a masked store, which is slow.
        name = f"llvm.arithmetic.fence.v{vector.lanes}f{8 * vector.itemsize}"
        return b.select(b.fcmp_unordered("uno", x, x), b.llvm(name, x.type, x), beyond)

    return vector, emit


def _bitmask(b: Builder, mask: Value) -> Value:
    return b.zext(b.bitcast(_signs(b, mask), ir.IntType(mask.type.count)), I64)


@primitive(VectorType)
def count_true(mask: VectorType) -> Definition:
    return types.int64, lambda b, mask: b.ctpop(_bitmask(b, mask))


@primitive(VectorType)
def true_lanes(mask: VectorType) -> Definition:
    """Return a bit for each lane where `mask` is negative."""
    return types.int64, _bitmask


@primitive(VectorType, types.Integer, of=operator.rshift)
def _shift_down(vector: VectorType, bits: Any) -> Definition:
    """Lanes are read as unsigned numbers."""
    return vector, lambda b, value, bits: b.lshr(value, _spread(b, bits, vector))


@primitive(VectorType, VectorType)
def smaller(vector: VectorType, other: VectorType) -> Definition:
    return vector, _smaller


@primitive(VectorType, VectorType)
def larger(vector: VectorType, other: VectorType) -> Definition:
    return vector, _larger


@primitive(VectorType, VectorType)
def partition(vector: VectorType, mask: VectorType) -> Definition:
    """Move the lanes where `mask` holds to the front, the rest behind. Lanes of 4 or 8 bytes."""
    words = ir.VectorType(I32, 8)
    orders = bytearray()
    for bits in range(2**vector.lanes):
        orders.extend(sorted(range(8), key=lambda word: ~bits >> (word * vector.lanes // 8) & 1))

    def emit(b: Builder, value: Value, mask: Value) -> Value:
        constant = cgutils.make_bytearray(orders)
        table = b.context.insert_unique_const(b.module, f"orders{vector.lanes}", constant)
        order = b.zext(read(b, table, ir.VectorType(I8, 8), _bitmask(b, mask)), words)
        source = b.bitcast(value, words)
        if "+avx2" in target()[2]:
            moved = b.llvm("llvm.x86.avx2.permd", words, source, order)
        else:
            moved = source
            for i in map(I32, range(8)):
                word = b.extract_element(source, b.extract_element(order, i))
                moved = b.insert_element(moved, word, i)
        return b.bitcast(moved, value.type)

    return vector, emit


@primitive(VectorType, VectorType, types.Integer)
def within_radius(vector: VectorType, other: VectorType, squared: Any) -> Definition:
    """Mark the lanes where the squares of the two add up to no more than `squared`."""
    wide = ir.IntType(min(16 * vector.itemsize, 64))

    def on_bytes(b: Builder, x: Value, y: Value, bound: Value) -> Value:
        """Each step works within 128 bits, so the last undoes the first."""
        sizes = [b.llvm("llvm.abs.v32i8", x.type, each, ir.IntType(1)(0)) for each in (x, y)]
        words, masks = VectorType(2), []
        for start in (0, 8):
            picks = [i + j + k for i in (start, start + 16) for j in range(8) for k in (0, 32)]
            pairs = _shuffle(b, sizes[0], sizes[1], picks)
            sums = b.llvm("llvm.x86.avx2.pmadd.ub.sw", words.llvm, pairs, pairs)
            masks.append(b.sext(b.icmp_unsigned("<=", sums, _spread(b, bound, words)), words.llvm))
        return b.llvm("llvm.x86.avx2.packsswb", x.type, *masks)

    def emit(b: Builder, x: Value, y: Value, bound: Value) -> Value:
        if vector.itemsize == 1 and "+avx2" in target()[2]:
            return on_bytes(b, x, y, bound)
        x, y = (b.sext(each, ir.VectorType(wide, vector.lanes)) for each in (x, y))
        single = b.insert_element(x.type(ir.Undefined), b.trunc(bound, wide), I32(0))
        bounds = _shuffle(b, single, single, [0] * vector.lanes)
        return b.sext(b.icmp_unsigned("<=", b.add(b.mul(x, x), b.mul(y, y)), bounds), vector.llvm)

    return vector, emit


def network(comparators: Sequence[tuple[int, int]]) -> Any:
    """Make a primitive `(first, second, step)` that runs the comparators in vector registers.

    Half of the vectors lie `step` bytes apart from `first` on, and half from `second` on. Each is
    read as late and written as early as can be, which spares registers.
    """
    last_use = {row: nth for nth, pair in enumerate(comparators) for row in pair}
    half = len(last_use) // 2

    @primitive(PointerType, PointerType, types.Integer)
    def run(first: PointerType, second: PointerType, step: Any) -> Definition:
        vector = vector_of(first).llvm

        def emit(b: Builder, p: Value, q: Value, step: Value) -> None:
            places = [b.gep(base, [b.mul(step, I64(i))]) for base in (p, q) for i in range(half)]
            rows: dict[int, Value] = {}
            for nth, (i, j) in enumerate(comparators):
                x, y = (rows.get(k) or read(b, places[k], vector, _ZERO) for k in (i, j))
                rows[i], rows[j] = _smaller(b, x, y), _larger(b, x, y)
                for k in (i, j):
                    if last_use[k] == nth:
                        _write(b, places[k], rows[k])

        return types.none, emit

    return run


def sorter(count: int) -> Any:
    """Make a primitive that sorts all keys of `count` adjacent vectors, in registers.

    Rank `r` ends in lane `r // count` of vector `r % count`: most steps then need no shuffle.
    """

    def exchange(b: Builder, rows: list[Value], flip: int) -> list[Value]:
        """Order each rank `r` and `r ^ flip`."""
        lanes, top = range(rows[0].type.count), 1 << flip.bit_length() - 1
        result = []
        for i, row in enumerate(rows):
            other = rows[i ^ flip % count]
            other = _shuffle(b, other, other, [lane ^ flip // count for lane in lanes])
            picks = [lane + len(lanes) * bool(lane * count + i & top) for lane in lanes]
            result.append(_shuffle(b, _smaller(b, row, other), _larger(b, row, other), picks))
        return result

    @primitive(PointerType)
    def sort(keys: PointerType) -> Definition:
        vector = vector_of(keys)

        def emit(b: Builder, p: Value) -> None:
            rows = [read(b, p, vector.llvm, I64(i)) for i in range(count)]
            for level in range(1, (count * vector.lanes).bit_length()):
                for flip in (2**level - 1, *(2**step for step in reversed(range(level - 1)))):
                    rows = exchange(b, rows, flip)
            for i, row in enumerate(rows):
                _write(b, b.gep(p, [I64(i * VECTOR_BYTES)]), row)

        return types.none, emit

    return sort


@primitive(PointerType, types.Integer, PointerType, types.Integer)
def transpose(out: PointerType, out_pitch: Any, source: PointerType, pitch: Any) -> Definition:
    """Turn `lanes` lines of `lanes // 2` elements into `lanes // 2` lines of `lanes`."""
    half = VECTOR_BYTES // 2 // out.itemsize
    line = ir.VectorType(ir.IntType(8 * out.itemsize), half)

    def zipped(b: Builder, x: Value, y: Value, start: int) -> Value:
        """Interleave within each 128 bits, which every instruction set does in one step."""
        lanes = [side + start + i for side in (0, half) for i in range(half // 2)]
        return _shuffle(b, x, y, [lane + second for lane in lanes for second in (0, 2 * half)])

    def emit(b: Builder, p: Value, out_pitch: Value, q: Value, pitch: Value) -> None:
        lines = [read(b, b.gep(q, [b.mul(pitch, I64(i))]), line, _ZERO) for i in range(2 * half)]
        rows = [_shuffle(b, lines[i], lines[half + i], range(2 * half)) for i in range(half)]
        for _ in range(half.bit_length() - 1):
            pairs = zip(rows[: half // 2], rows[half // 2 :], strict=True)
            rows = [zipped(b, x, y, start) for x, y in pairs for start in (0, half // 2)]
        for i, row in enumerate(rows):
            _write(b, b.gep(p, [b.mul(out_pitch, I64(i))]), row)

    return types.none, emit
