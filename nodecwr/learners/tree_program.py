"""Trained trees as one postfix program, which is how they are stored and run.

LightGBM walks one row through one tree at a time, and mispredicts a branch at most steps. Trying every cut on a
block of rows has no branch, and is many times quicker for small trees.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy import ndarray

from nodecwr.core.ops.compile import Span, kernel
from nodecwr.core.ops.spans import over_rows
from nodecwr.core.ops.vectors import add_to, if_positive, load, store, zeros
from nodecwr.core.types import FloatArray, IntArray

# LEAF pushes its value. A cut replaces the top two by the first where its column is UP_TO its value, or is
# BELOW_OR_BLANK, and elsewhere by the second. ADD moves the top, times its value, to the output that its column names.
LEAF, UP_TO, BELOW_OR_BLANK, ADD = range(4)
ROWS, LANES = 128, 32
LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True, eq=False)
class TreeProgram:
    steps: IntArray
    columns: IntArray
    values: FloatArray

    @classmethod
    def of(cls, dumps: Sequence[dict[str, Any]]) -> Self:
        """The mean of forests, from LightGBM's `dump_model`."""
        listed = []
        for dump in dumps:
            for number, tree in enumerate(dump["tree_info"]):
                output = number % dump["num_tree_per_iteration"]
                listed += [*_postfix(tree["tree_structure"]), (ADD, output, 1 / len(dumps))]
        steps, columns, exact = np.array(listed).T
        values = exact.clip(-LARGEST, LARGEST).astype(np.float32)
        values[values > exact] = np.nextafter(values[values > exact], -LARGEST)  # or a cut would let one more through
        values[steps == BELOW_OR_BLANK] = np.nextafter(values[steps == BELOW_OR_BLANK], LARGEST)
        return cls(steps.astype(np.int8), columns.astype(np.int32), values)

    def check(self, width: int, outputs: int) -> None:
        """The kernel takes it on trust, so a stored one may raise `ValueError`."""
        kinds = [(own.dtype, own.shape) for own in (self.steps, self.columns, self.values)]
        if not (
            kinds == [(kind, (self.steps.size,)) for kind in (np.int8, np.int32, np.float32)]
            and np.isin(self.steps, range(4)).all()
            and (self._heights >= (self.steps != ADD)).all()
            and ((self.columns >= 0) & (self.columns < np.where(self.steps == ADD, outputs, width))).all()
        ):
            raise ValueError(f"the trees do not suit a table of {width:,} columns and {outputs:,} outputs")

    @property
    def _heights(self) -> IntArray:
        return np.where(self.steps == LEAF, 1, -1).cumsum()

    def run(self, table: FloatArray, outputs: int) -> FloatArray:
        out, program = np.empty((len(table), outputs), np.float32), (self.steps, self.columns, self.values)
        over_rows(_run, len(table), program, int(self._heights.max(initial=0)), np.ascontiguousarray(table), out)
        return out


def _postfix(root: dict[str, Any]) -> Iterator[tuple[int, int, float]]:
    """Without recursion, since a tree may be a chain of a thousand cuts."""
    waiting, backwards = [root], []
    while waiting:
        if "leaf_value" in (node := waiting.pop()):
            backwards.append((LEAF, 0, node["leaf_value"]))
            continue
        # Where training saw no NaN, LightGBM takes it for 0.
        blank = node["default_left"] if node["missing_type"] == "NaN" else node["threshold"] >= 0
        backwards.append((BELOW_OR_BLANK if blank else UP_TO, node["split_feature"], node["threshold"]))
        waiting += node["left_child"], node["right_child"]
    return reversed(backwards)


@kernel
def _run(span: Span, program: tuple[ndarray, ndarray, ndarray], height: int, table: ndarray, out: ndarray) -> None:
    (steps, columns, values), width, outputs = program, table.shape[1], out.shape[1]
    block, stack = np.zeros((width, ROWS), np.float32), np.empty((height, ROWS), np.float32)
    for first in range(span[0], span[1], ROWS):
        count, sums, top = min(ROWS, span[1] - first), np.zeros((outputs, ROWS), np.float32), -ROWS
        for row in range(count):
            for at in range(width):
                block[at, row] = table[first + row, at]
        for at in range(len(steps)):
            step, own, value = steps[at], columns[at] * ROWS, values[at]
            top += ROWS if step == LEAF else -ROWS
            for row in range(0, ROWS, LANES):
                if step == LEAF:
                    store(stack, top + row, zeros(LANES) + value)
                elif step == ADD:
                    add_to(sums, own + row, value * load(stack, top + ROWS + row, LANES))
                else:
                    left, right = load(stack, top + row, LANES), load(stack, top + ROWS + row, LANES)
                    gap = load(block, own + row, LANES) - value
                    kept = if_positive(gap, right, left) if step == UP_TO else if_positive(-1 * gap, left, right)
                    store(stack, top + row, kept)
        for row in range(count):
            for at in range(outputs):
                out[first + row, at] = sums[at, row]
