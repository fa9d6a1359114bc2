"""Numba kernels: arrays in, arrays out, no checks, no objects.

Every kernel adds a unit's terms in the same order (bias, inputs, then states by column) with the same
instructions, so a step gives the same bits whichever kernel runs it.
"""
