"""Sequences with their targets."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rcsim.data.labels import label_counts, most_frequent
from rcsim.data.sequences import Sequences
from rcsim.network import Array
from rcsim.network.rows import block_length, bounds_of, slices, spans, taken, within


@dataclass(frozen=True)
class Recordings:
    """`targets` has a row of numbers, or a label, for each row of the inputs. A gap there is NaN or None.

    `keys` names each sequence, and `rows` says where each row stood among those of all the files. A single
    target that `is_flat` is given to a model without an axis of channels.
    """

    inputs: Sequences
    targets: Array | None
    target_names: tuple[str, ...]
    keys: Array
    rows: Array
    is_flat: bool = True
    # "previous" if a model that is trained on these is to fill the gaps in its inputs so.
    fill: str | None = None
    # The number of columns of a file without a header.
    width: int | None = None

    def __len__(self) -> int:
        return len(self.inputs)

    def taken(self, rows: Array, lengths: Array | list[int], keys: Any) -> Recordings:
        """New sequences of these lengths, made of the given rows."""
        inputs = self.inputs.rearranged(taken(self.inputs.values, rows), bounds_of(lengths))
        targets = None if self.targets is None else taken(self.targets, rows)
        return replace(self, inputs=inputs, targets=targets, keys=np.asarray(keys), rows=taken(self.rows, rows))

    def spanning(self, starts: Array, lengths: Array, keys: Any) -> Recordings:
        """New sequences, each of the rows from its start on."""
        return self.taken(spans(starts, lengths, self.inputs.is_lazy), lengths, keys)

    def chosen(self, sequences: Array) -> Recordings:
        return self.spanning(self.inputs.bounds[sequences], self.inputs.lengths[sequences], self.keys[sequences])

    def windows(self, length: int, hop: int, part: str = "steps") -> Recordings:
        starts, keys = [], []
        for key, first, steps in zip(self.keys, self.inputs.bounds, self.inputs.lengths, strict=False):
            if steps < length:
                raise ValueError(f"A window of {length} steps does not fit into the {steps} {part} of {key}.")
            for start in range(0, steps - length + 1, hop):
                starts.append(first + start)
                keys.append(f"{key}@{start}")
        return self.spanning(np.array(starts), np.full(len(starts), length), keys)

    def sequence_labels(self, may_be_mixed: bool) -> Array:
        """One label a sequence; of several, the most frequent, and None where it has none."""
        assert self.targets is not None
        labels, counts, bounds = [], Counter[Any](), self.inputs.bounds
        for rows in slices(len(self.targets), block_length(self.targets)):
            first, edges = within(bounds, rows)
            for index, part in enumerate(np.split(self.targets[rows], edges[1:-1]), first):
                counts.update(label_counts(part))
                if bounds[index + 1] > rows.stop:
                    continue
                if len(counts) > 1 and not may_be_mixed:
                    raise ValueError(
                        f"Pooling needs one label a sequence, but {self.keys[index]} has {len(counts)}. Name the "
                        "column that tells the sequences apart with --sequence, or cut the recording with --window. "
                        "If each row is a sequence, give --row-sequences with the column of its label."
                    )
                labels.append(most_frequent(counts) if counts else None)
                counts.clear()
        return np.array(labels)
