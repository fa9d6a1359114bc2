"""The float64 Gram sum of a block of rows.

BLAS would need the rows selected, centred and converted to float64 in memory first, and its `syrk` is slow
on narrow matrices. Here that happens on the way into the cache.
"""

from __future__ import annotations

from rcsim.kernels.compiling import kernel
from rcsim.kernels.tile import TILE, add_outer, fill_tile
from rcsim.kernels.vector import lane_count, load, load_double, multiply_add, splat, store, subtract
from rcsim.network import Array

# Rows in a panel, which stays in the first cache, and columns whose panels stay in the second.
DEPTH = 128
BAND = 256


@kernel
def _pack(wide: Array, narrow: Array, rows: Array, centre: Array, panels: Array) -> None:
    lanes = lane_count(panels)
    width = wide.shape[1]
    whole = width - width % lanes
    for place, row in enumerate(rows):
        for column in range(0, whole, lanes):
            value = subtract(load_double(wide, row * width + column), load(centre, column))
            store(panels, column * DEPTH + place * lanes, value)
        for column in range(whole, len(centre)):
            scalar = wide[row, column] if column < width else narrow[row, column - width]
            panels[column // lanes, place, column % lanes] = scalar - centre[column]


@kernel
def add_gram(
    wide: Array,
    narrow: Array,
    rows: Array,
    centre: Array,
    panels: Array,
    gram: Array,
    share: int,
    shares: int,
) -> None:
    """Adds Z'Z to the upper triangle of `gram`, for Z = [wide, narrow][rows] - centre.

    A call does every `shares`th panel of columns, so that threads need no sums of their own.
    `panels` is scratch of (padded columns / lanes, DEPTH, lanes), and `gram` is padded on both sides.
    """
    lanes = lane_count(panels)
    size, columns = len(gram), len(centre)
    one = splat(gram, 1)
    for first in range(0, len(rows), DEPTH):
        chosen = rows[first : first + DEPTH]
        _pack(wide, narrow, chosen, centre, panels)
        for band in range(0, columns, BAND):
            for right in range(share * lanes, columns, shares * lanes):
                for left in range(band, min(band + BAND, right + lanes, columns), TILE):
                    factors = (left - left % lanes) * DEPTH + left % lanes
                    tile = fill_tile(splat(gram, 0))
                    for at in range(0, len(chosen) * lanes, lanes):
                        tile = add_outer(tile, panels, factors + at, 1, load(panels, right * DEPTH + at))
                    for row in range(TILE):
                        at = (left + row) * size + right
                        store(gram, at, multiply_add(one, tile[row], load(gram, at)))
