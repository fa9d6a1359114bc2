"""A `Pool`, a step at a time, in floats and in integers.

Its `settings` are whole numbers: those named below, and then each kind's number and the place of its cells.
"""

from __future__ import annotations

import math

import numpy as np

from rcsim.kernels.compiling import kernel
from rcsim.limits import POOLED
from rcsim.network import Array, IntegerPool, Pool
from rcsim.network.pooling import KINDS, LIMB_BITS, SHARE_BITS

MEAN, LAST, MAX, STD, POSITIVE = range(len(KINDS))
_WINDOW, _HOP, _WASHOUT, _LAST_TICK, _SLOTS, _SIZE, _COLUMNS, _IS_GATED, _LOWEST, _HIGHEST, _CUT, _END, _KINDS = range(
    13
)
_LIMB = (1 << LIMB_BITS) - 1


def settings_of(pool: Pool) -> Array:
    clock = pool.window or 0, pool.hop or 0, pool.washout, pool.last_tick
    codes = (pool.format.lowest, pool.format.highest, pool.cut) if isinstance(pool, IntegerPool) else (0, 0, 0)
    kinds = np.ravel(list(zip(map(KINDS.index, pool.kinds), pool.places, strict=False)))
    return np.array(
        [*clock, pool.slots, pool.places[-1], pool.columns, pool.is_gated, *codes, _KINDS + len(kinds), *kinds]
    )


@kernel
def _age(settings: Array, clock: int, slot: int) -> int:
    """The steps that the slot's window has had before this one."""
    age, period = clock - settings[_WASHOUT] - slot * settings[_HOP], settings[_SLOTS] * settings[_HOP]
    return age - period if age >= period else age


@kernel
def _is_open(settings: Array, state: Array, slot: int) -> bool:
    rows = settings[_WINDOW] if settings[_WINDOW] else POOLED
    return 0 <= _age(settings, int(state[0]), slot) < rows and state[1 + slot * settings[_SIZE]] < rows


@kernel
def _tick(settings: Array, state: Array, is_due: bool) -> int:
    """Ends the step, and gives the slot that has a decision, or -1."""
    clock, period = int(state[0]), settings[_SLOTS] * settings[_HOP]
    state[0] = clock + 1 if clock < settings[_LAST_TICK] else clock + 1 - max(period, 1)
    if not settings[_WINDOW]:
        return 0 if is_due else -1
    for slot in range(settings[_SLOTS]):
        if _age(settings, clock, slot) == settings[_WINDOW] - 1:
            return slot
    return -1


@kernel
def _free(settings: Array, slot: Array) -> None:
    for at in range(settings[_SIZE] if settings[_WINDOW] else 0):
        slot[at] = 0


@kernel
def _take_either(kind: int, cells: Array, values: Array, is_first: bool) -> None:
    """The kinds that only copy."""
    if kind == LAST or is_first:
        for at in range(len(values)):
            cells[at] = values[at]
    else:
        for at in range(len(values)):
            cells[at] = max(cells[at], values[at])


@kernel
def _take(settings: Array, slot: Array, values: Array) -> None:
    slot[0] += 1
    count = slot[0]
    for pair in range(_KINDS, settings[_END], 2):
        kind, cells = settings[pair], slot[settings[pair + 1] :]
        if kind == MEAN:
            for at in range(len(values)):
                cells[at] += (values[at] - cells[at]) / count
        elif kind == STD:
            squares = cells[len(values) :]
            for at in range(len(values)):
                change = values[at] - cells[at]
                cells[at] += change / count
                squares[at] += change * (values[at] - cells[at])
        elif kind == POSITIVE:
            for at in range(len(values)):
                cells[at] += values[at] > 0
        else:
            _take_either(kind, cells, values, count == 1)


@kernel
def step(settings: Array, state: Array, values: Array, output: Array, is_due: bool) -> bool:
    """`values` are new only if the step `is_due`. Returns whether `output` has a decision."""
    columns, size = settings[_COLUMNS], settings[_SIZE]
    if is_due and not (settings[_IS_GATED] and values[columns] <= 0):
        for number in range(settings[_SLOTS]):
            if _is_open(settings, state, number):
                _take(settings, state[1 + number * size :], values[:columns])
    ended = _tick(settings, state, is_due)
    if ended < 0:
        return False
    slot = state[1 + ended * size :]
    count = max(slot[0], 1)
    for pair in range(_KINDS, settings[_END], 2):
        kind, cells, own = settings[pair], slot[settings[pair + 1] :], output[(pair - _KINDS) // 2 * columns :]
        for at in range(columns):
            if kind == STD:
                own[at] = math.sqrt(max(cells[columns + at], 0) / count)
            else:
                own[at] = cells[at] / count if kind == POSITIVE else cells[at]
    _free(settings, slot)
    return True


@kernel
def _add_wide(cells: Array, at: int, columns: int, value: int) -> None:
    low = cells[at] + value
    cells[at] = low & _LIMB
    cells[columns + at] += low >> LIMB_BITS


@kernel
def _wide(cells: Array, at: int, columns: int) -> int:
    return (cells[columns + at] << LIMB_BITS) + cells[at]


@kernel
def _take_codes(settings: Array, zeros: Array, slot: Array, codes: Array) -> None:
    slot[0] += 1
    columns, lowest, cut = len(codes), settings[_LOWEST], settings[_CUT] & 63
    for pair in range(_KINDS, settings[_END], 2):
        kind, cells = settings[pair], slot[settings[pair + 1] :]
        if kind == MEAN:
            for at in range(columns):
                _add_wide(cells, at, columns, codes[at] - lowest)
        elif kind == STD:
            for at in range(columns):
                short = codes[at] - lowest >> cut
                _add_wide(cells, at, columns, short)
                _add_wide(cells, 2 * columns + at, columns, short * short)
        elif kind == POSITIVE:
            for at in range(columns):
                cells[at] += codes[at] > zeros[at]
        else:
            _take_either(kind, cells, codes, slot[0] == 1)


@kernel
def _pooled_code(settings: Array, kind: int, cells: Array, at: int, count: int) -> int:
    columns, highest = settings[_COLUMNS], settings[_HIGHEST]
    if kind == POSITIVE:
        return min(cells[at] * ((highest << SHARE_BITS) // count) + (1 << SHARE_BITS - 1) >> SHARE_BITS, highest)
    if kind in (LAST, MAX):
        return cells[at]
    total, cut = _wide(cells, at, columns), settings[_CUT] if kind == STD else 0
    mean = min((total + count // 2) // count, highest - settings[_LOWEST] >> cut)
    if kind == MEAN:
        return mean + settings[_LOWEST]
    squares = max(_wide(cells, 2 * columns + at, columns) - mean * (2 * total - count * mean), 0)
    return min(int(math.sqrt(squares // count)) << cut, highest)


@kernel
def step_codes(
    settings: Array, zeros: Array, state: Array, codes: Array, output: Array, is_due: bool, wanted: int
) -> bool:
    """As `step`. Without a window, a decision is made only if that is `wanted`, unless this is negative."""
    columns, size = settings[_COLUMNS], settings[_SIZE]
    if is_due and not (settings[_IS_GATED] and codes[columns] <= zeros[columns]):
        for number in range(settings[_SLOTS]):
            if _is_open(settings, state, number):
                _take_codes(settings, zeros, state[1 + number * size :], codes[:columns])
    ended = _tick(settings, state, is_due if wanted < 0 else wanted > 0)
    if ended < 0:
        return False
    slot = state[1 + ended * size :]
    for pair in range(_KINDS, settings[_END], 2):
        kind, cells, own = settings[pair], slot[settings[pair + 1] :], output[(pair - _KINDS) // 2 * columns :]
        for at in range(columns):
            own[at] = _pooled_code(settings, kind, cells, at, slot[0]) if slot[0] else zeros[at] * (kind < STD)
    _free(settings, slot)
    return True
