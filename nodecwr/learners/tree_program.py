"""This module stores trained trees as one postfix program, and runs it on a table.

LightGBM walks one row through one tree at a time, and mispredicts a branch at most steps. Trying every split on a
block of rows has no branch, and is many times quicker for small trees.

The program works on a stack, each level of which holds one number for each row of the block. Its steps are:

    LEAF             Push the step's value.
    UP_TO            Pop two levels. Push the left (lower) one where the step's column is at most its value, and the
                     right one elsewhere, also where the column is NaN.
    BELOW_OR_BLANK   The same, but the left one is taken where the column is below the value, or is NaN.
    ADD              Pop a level, and add it times the step's value to the output that the step's column names.

So a tree with one split is LEAF, LEAF, UP_TO, ADD.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy import ndarray

from nodecwr.core.compile import RowChunk, kernel
from nodecwr.core.ops.row_chunks import for_each_chunk
from nodecwr.core.ops.vectors import add_to, if_positive, load, store, zeros
from nodecwr.core.types import FloatArray, IntArray
from nodecwr.errors import InputError

LEAF, UP_TO, BELOW_OR_BLANK, ADD = range(4)  # stored models hold these numbers
# A larger block spreads the cost of reading a step over more rows, until it outgrows the CPU's cache. Set by judgement.
BLOCK_ROWS = 128
LANES = 32  # the rows that one vector operation handles, which must divide a block
FLOAT32_MAX = float(np.finfo(np.float32).max)

Step = tuple[int, int, float]  # its kind, column and value


@dataclass(frozen=True, eq=False)
class TreeProgram:
    """A program is three arrays with an entry for each step: its kind, its column and its value."""

    steps: IntArray
    columns: IntArray
    values: FloatArray

    @classmethod
    def of(cls, dumps: Sequence[dict[str, Any]]) -> Self:
        """Compile the mean of several forests, each given by LightGBM's `dump_model`."""
        program: list[Step] = []
        for dump in dumps:
            for number, tree in enumerate(dump["tree_info"]):
                output = number % dump["num_tree_per_iteration"]
                program += _postfix(tree["tree_structure"])
                program.append((ADD, output, 1 / len(dumps)))
        steps, columns, exact_values = np.array(program).T
        # A threshold that was rounded up would send one more float32 to the left than LightGBM does.
        values = exact_values.clip(-FLOAT32_MAX, FLOAT32_MAX).astype(np.float32)
        rounded_up = values > exact_values
        values[rounded_up] = np.nextafter(values[rounded_up], -FLOAT32_MAX)
        # To be at most a threshold is to be below the next float32.
        is_strict = steps == BELOW_OR_BLANK
        values[is_strict] = np.nextafter(values[is_strict], FLOAT32_MAX)
        return cls(steps.astype(np.int8), columns.astype(np.int32), values)

    def to_arrays(self) -> dict[str, ndarray]:
        """Return the arrays to store."""
        return {"steps": self.steps, "columns": self.columns, "values": self.values}

    def check(self, width: int, outputs: int) -> None:
        """Raise `ValueError` if running the program would reach outside an array. The kernel checks no bounds."""
        if not (self._has_valid_arrays() and self._stays_in_bounds(width, outputs)):
            template = "the trees do not suit a table of {width:,} columns and {outputs:,} outputs"
            raise InputError.of("damaged_trees", template, width=width, outputs=outputs)

    def run(self, table: FloatArray, outputs: int) -> FloatArray:
        """Return the trees' raw scores (rows, outputs) for a table (rows, columns)."""
        scores = np.empty((len(table), outputs), np.float32)
        program = self.steps, self.columns, self.values
        max_height = int(self._stack_heights().max(initial=0))
        for_each_chunk(_run, len(table), program, max_height, np.ascontiguousarray(table), scores)
        return scores

    def _has_valid_arrays(self) -> bool:
        arrays = self.steps, self.columns, self.values
        if [array.dtype for array in arrays] != [np.int8, np.int32, np.float32]:
            return False
        if any(array.shape != (self.steps.size,) for array in arrays):
            return False
        return bool(np.isin(self.steps, (LEAF, UP_TO, BELOW_OR_BLANK, ADD)).all())

    def _stays_in_bounds(self, width: int, outputs: int) -> bool:
        is_add = self.steps == ADD
        min_heights = np.where(is_add, 0, 1)  # every other step leaves its result on the stack
        column_limits = np.where(is_add, outputs, width)
        in_bounds = (self._stack_heights() >= min_heights) & (self.columns >= 0) & (self.columns < column_limits)
        return bool(in_bounds.all())

    def _stack_heights(self) -> IntArray:
        """Return the height of the stack after each step."""
        return np.where(self.steps == LEAF, 1, -1).cumsum()


def _postfix(root: dict[str, Any]) -> list[Step]:
    """Return one tree's steps. This uses no recursion, since a tree may be a chain of a thousand splits."""
    pending = [root]
    reversed_steps: list[Step] = []
    while pending:
        node = pending.pop()
        if "leaf_value" in node:
            reversed_steps.append((LEAF, 0, node["leaf_value"]))
            continue
        kind = BELOW_OR_BLANK if _sends_nan_left(node) else UP_TO
        reversed_steps.append((kind, node["split_feature"], node["threshold"]))
        pending += [node["left_child"], node["right_child"]]
    return reversed_steps[::-1]


def _sends_nan_left(split: dict[str, Any]) -> bool:
    if split["missing_type"] == "NaN":
        return split["default_left"]
    return split["threshold"] >= 0  # where training saw no NaN, LightGBM takes it for 0


@kernel
def _run(
    span: RowChunk, program: tuple[ndarray, ndarray, ndarray], height: int, table: ndarray, scores: ndarray
) -> None:
    """Fill the rows of `scores` that lie in `span`. `load`, `store` and `add_to` take positions in the flat array."""
    steps, columns, values = program
    width = table.shape[1]
    outputs = scores.shape[1]
    block = np.zeros((width, BLOCK_ROWS), np.float32)  # transposed, so that each column's rows are adjacent
    stack = np.empty((height, BLOCK_ROWS), np.float32)
    for first_row in range(span[0], span[1], BLOCK_ROWS):
        num_rows = min(BLOCK_ROWS, span[1] - first_row)
        for row in range(num_rows):
            for column in range(width):
                block[column, row] = table[first_row + row, column]

        sums = np.zeros((outputs, BLOCK_ROWS), np.float32)
        top = -BLOCK_ROWS  # where the stack's top level starts
        for position in range(len(steps)):
            step = steps[position]
            column_start = columns[position] * BLOCK_ROWS
            value = values[position]
            top += BLOCK_ROWS if step == LEAF else -BLOCK_ROWS
            popped = top + BLOCK_ROWS
            for row in range(0, BLOCK_ROWS, LANES):
                if step == LEAF:
                    store(stack, top + row, zeros(LANES) + value)
                elif step == ADD:
                    add_to(sums, column_start + row, value * load(stack, popped + row, LANES))
                else:
                    left = load(stack, top + row, LANES)
                    right = load(stack, popped + row, LANES)
                    excess = load(block, column_start + row, LANES) - value
                    if step == UP_TO:
                        store(stack, top + row, if_positive(excess, right, left))
                    else:
                        store(stack, top + row, if_positive(-1 * excess, left, right))

        for row in range(num_rows):
            for output in range(outputs):
                scores[first_row + row, output] = sums[output, row]
