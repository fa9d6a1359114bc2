"""What the order of a table's rows means: neighbours in time, a sort, or nothing."""

from __future__ import annotations

import numpy as np

from rcsim.data.sequences import Sequences
from rcsim.network import Array, Pool
from rcsim.network.rows import block_length, blocks, cut, mapped, slices

# The stretch of the data that is judged, and the rows and columns that are looked at in it.
_MOST_ROWS = 2**18
_MOST_VALUES = 2**22
_PLACES = 1000
_COLUMNS = 32
_FEWEST = 20
# The rows of a few sensors may take turns.
_STRIDES = (1, 2, 3, 4)
# A first-order series with a correlation of 0.6 from row to row has about this much.
_LEAST_SMOOTHNESS = 0.35
# The mean square of a step, over the variance, at a correlation of 0.75 from row to row.
_ROUGH = 0.5


def is_serial(inputs: Sequences, targets: Array | None = None, *, per_sequence: bool = False) -> bool:
    """Whether neighbouring rows resemble each other, as those of a series do, so that one gives the next away.

    `targets` are a matrix of numbers, or a vector of labels; rows are then compared within their class. With
    `per_sequence` whole sequences are compared, such as overlapping windows, and `targets` has a row for each.

    A row of a series lies nearer to the middle of its two neighbours than to that of two rows further off. In a table
    that is only sorted it lies as near to both, since a trend cancels.
    """
    values = _summaries(inputs) if per_sequence else cut(inputs.values, 0, min(len(inputs.values), _MOST_ROWS))
    are_labels = targets is not None and targets.ndim == 1
    labels = np.zeros(len(values), np.int8)
    if targets is not None and are_labels and len(values):
        labels = np.concatenate([block for (block,) in blocks(cut(targets, 0, len(values)))])
    numbers = None if are_labels else targets
    strides = (1,) if per_sequence else _STRIDES
    return any(_wanders(values, numbers, labels, stride) for stride in strides)


def _wanders(values: Array, targets: Array | None, labels: Array, stride: int) -> bool:
    places, rows = stride * _places(labels[::stride]), len(values) // stride
    if places.shape[1] < _FEWEST:
        return False
    least = max(_LEAST_SMOOTHNESS, 3 / places.shape[1] ** 0.5)
    smoothness, has_sweep = _smoothness(values, places, rows)
    if smoothness > least or targets is None or has_sweep:
        return smoothness > least
    return _smoothness(targets, places, rows)[0] > least


def is_smooth(rows: Array) -> bool:
    """Whether most of each row is known from the one before, as a rule. In a table that comes in batches it is not."""
    rows = rows[:, :: -(-rows.shape[1] // _COLUMNS)]
    rows = (rows - rows[0])[:, (spans := np.ptp(rows, axis=0)) > 0] / spans[spans > 0]
    return not rows.size or bool(np.median(np.square(np.diff(rows, axis=0)).mean(axis=0) / rows.var(axis=0)) < _ROUGH)


def is_sorted(targets: Array, runs: int = 5) -> bool:
    """Whether labels come in so few `runs` a class, or a column of numbers only rises or only falls. NaN is skipped."""
    if len(targets) < _FEWEST:
        return False
    overlapping = (
        targets[rows.start : rows.stop + 1] for rows in slices(len(targets), min(_PLACES, block_length(targets)))
    )
    if targets.ndim == 1:
        found, classes = 1, set()
        for labels in (block[block == block] for block in overlapping):
            found += int(np.count_nonzero(labels[1:] != labels[:-1]))
            classes.update(np.unique(labels).tolist())
        return 1 < found <= max(len(classes), min(runs * len(classes), len(targets) // 4))
    rises, falls = np.zeros((2, targets.shape[1]), np.int64)
    for block in overlapping:
        steps = np.diff(block[~np.isnan(block).all(axis=1)], axis=0)
        rises, falls = rises + (steps > 0).sum(axis=0), falls + (steps < 0).sum(axis=0)
        if np.minimum(rises, falls).all():
            return False
    return bool(((np.minimum(rises, falls) == 0) & (rises + falls >= _FEWEST)).any())


def _summaries(inputs: Sequences) -> Array:
    """The mean of each channel, and the mean size of its steps, in each of the first sequences."""
    count = int(np.searchsorted(inputs.bounds, _MOST_VALUES // inputs.channels, side="right")) - 1
    if count < _FEWEST:
        return np.empty((0, 1))
    step = -(-2 * inputs.channels // _COLUMNS)

    def signals(rows: slice) -> tuple[slice, list[Array]]:
        values = inputs.values[max(rows.start - 1, 0) : rows.stop][:, ::step]
        values = values if rows.start else np.vstack([values[:1], values])
        return rows, [values[1:], np.abs(np.diff(values, axis=0))]

    parts = map(signals, slices(inputs.bounds[count], block_length(inputs.values)))
    return np.vstack([values for _, values in Pool(inputs.channels, ("mean",)).in_blocks(inputs.bounds, parts)])


def _places(labels: Array) -> Array:
    """Five rows of one class in each column: one far before, the one before, a row, the one after, one far after."""
    codes = np.unique(labels, return_inverse=True)[1] if labels.dtype != np.int8 else labels
    order, counts = np.argsort(codes, kind="stable"), np.bincount(codes)
    middle = np.arange(0, len(order), 1 + len(order) // _PLACES)
    own = codes[order[middle]]
    # The distance varies, so that it is no multiple of a period.
    reach = np.maximum(counts[own] // 25, np.clip(counts[own] // 8, 6, 12))
    far = np.random.default_rng(0).integers(reach // 2, reach + 1)
    stops = np.cumsum(counts)[own]
    fits = (middle - far >= stops - counts[own]) & (middle + far < stops)
    return order[np.stack([middle - far, middle - 1, middle, middle + 1, middle + far])[:, fits]]


def _smoothness(values: Array, places: Array, rows: int) -> tuple[float, bool]:
    """From 0 for independent rows to 1, over the columns that wander; and whether any other sweeps through its range.

    A column that was sorted by, or is an axis of a grid, is smooth too. But it has few levels, or steps mostly one way.
    """
    step = -(-values.shape[1] // _COLUMNS)
    first, before, middle, after, last = mapped(lambda some: some[:, ::step], values)[places] / 4
    near, far = np.abs(before + after - 2 * middle), np.abs(first + last - 2 * middle)
    steps = np.vstack([middle - before, after - middle])
    rises, falls = (steps > 0).sum(axis=0), (steps < 0).sum(axis=0)
    levels = 1 + (np.diff(np.sort(middle, axis=0), axis=0) > 0).sum(axis=0)
    span = np.fmax.reduce(middle) - np.fmin.reduce(middle)
    travel = np.nansum(np.abs(steps) / np.maximum((~np.isnan(steps)).sum(axis=0), 1), axis=0)
    sweeps = (levels > 1) & ((4 * np.minimum(rises, falls) <= np.maximum(rises, falls)) | (travel < span / rows * 5))
    nearer, further = (near < far).sum(axis=0), (near > far).sum(axis=0)
    wanders = ~sweeps & (levels > 8) & (nearer + further >= _FEWEST)
    shares = (nearer - further)[wanders] / (nearer + further)[wanders]
    return float(shares.mean()) if len(shares) else 0.0, bool(sweeps.any())
