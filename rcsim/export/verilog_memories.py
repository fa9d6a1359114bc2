"""The words of the engine's memories: the weights and the columns, in the order in which a step reads them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rcsim.export.verilog_passes import Operand, Pass
from rcsim.files import MARK
from rcsim.network import Array
from rcsim.network.formats import word_for


@dataclass(frozen=True)
class Chunks:
    """An operand, cut into cycles: the row of each, and its weights and addresses, (cycles, multipliers)."""

    rows: Array
    weights: Array
    addresses: Array
    shift: int
    is_sparse: bool


def bits_of(codes: Array) -> int:
    return word_for(int(codes.min()), int(codes.max()))


def chunks_of(step: Pass, multipliers: int, weight: int, read: int) -> list[Chunks]:
    """Each operand that is not all zeros, sparse where that takes fewer bits. A row takes at least one cycle."""
    operands = [operand for operand in step.operands if operand.weights.count_nonzero()] or step.operands[:1]
    result = []
    for operand in operands:
        chunks, columns = _sparse(operand, multipliers), len(operand.addresses)
        dense_bits = step.rows * -(-columns // multipliers) * multipliers * weight
        if (np.diff(operand.addresses) == 1).all() and dense_bits <= chunks.weights.size * (weight + read):
            chunks = _dense(operand, multipliers)
        result.append(chunks)
    return result


def words(terms: Sequence[Chunks]) -> tuple[Array, Array, Array]:
    """Row by row and term by term: the weights, and for the sparse terms the addresses and where a row ends."""
    order = np.argsort(np.concatenate([term.rows for term in terms]), kind="stable")
    is_sparse = np.concatenate([np.full(len(term.rows), term.is_sparse) for term in terms])[order]
    weights, addresses = (
        np.vstack([getattr(term, part) for term in terms])[order] for part in ("weights", "addresses")
    )
    ends = np.concatenate([np.diff(term.rows, append=-1) != 0 for term in terms])[order]
    return weights, addresses[is_sparse], ends[is_sparse]


def hex_file(*fields: tuple[Array, int]) -> bytes:
    """For $readmemh. Each field is (codes, bits), with a row for each word; the first lies lowest."""
    columns = [codes.reshape(len(codes), -1, 1) >> np.arange(bits) & 1 for codes, bits in fields]
    bits = np.hstack([column.astype(np.uint8).reshape(len(column), -1) for column in columns])
    digits = np.pad(bits, ((0, 0), (0, -bits.shape[1] % 4))).reshape(len(bits), -1, 4) @ np.array(
        [1, 2, 4, 8], np.uint8
    )
    text = np.frombuffer(b"0123456789abcdef", np.uint8)[digits[:, ::-1]]
    return f"// {MARK}\n".encode() + np.pad(text, ((0, 0), (0, 1)), constant_values=ord("\n")).tobytes()


def _sparse(operand: Operand, multipliers: int) -> Chunks:
    matrix = operand.weights.copy()
    matrix.eliminate_zeros()
    counts = np.diff(matrix.indptr)
    cycles = np.maximum(1, -(-counts // multipliers))
    slots = np.arange(matrix.nnz) + np.repeat((np.cumsum(cycles) - cycles) * multipliers - matrix.indptr[:-1], counts)
    weights, addresses = np.zeros((2, cycles.sum(), multipliers), np.int64)
    weights.flat[slots], addresses.flat[slots] = matrix.data, operand.addresses[matrix.indices]
    return Chunks(np.arange(len(counts)).repeat(cycles), weights, addresses, operand.shift, is_sparse=True)


def _dense(operand: Operand, multipliers: int) -> Chunks:
    rows, columns = operand.weights.shape
    weights = np.pad(operand.weights.toarray(), ((0, 0), (0, -columns % multipliers)))
    addresses = np.tile(operand.addresses[0] + np.arange(weights.shape[1]), rows).reshape(-1, multipliers)
    cycles = np.arange(rows).repeat(len(addresses) // rows)
    return Chunks(cycles, weights.reshape(-1, multipliers), addresses, operand.shift, is_sparse=False)
