import numpy as np
import pytest
from numpy.testing import assert_allclose

from rcsim.readouts.solvers import solve_all


def one_by_one(matrix, right, alphas):
    return np.array([np.linalg.solve(matrix + alpha * np.eye(len(matrix)), right) for alpha in alphas])


@pytest.mark.parametrize("size", [2, 3, 16, 17, 100, 401])
@pytest.mark.parametrize(("columns", "scale"), [(1, 1.0), (3, 1e-140), (19, 1e140)])
def test_every_alpha_gets_its_own_solution(size, columns, scale):
    random = np.random.default_rng(size)
    rows, right = random.normal(size=(size // 2 + 1, size)), random.normal(size=(size, columns))
    matrix, alphas = scale * rows.T @ rows, scale * 10.0 ** np.arange(4, -3, -1)
    before = matrix.copy()
    assert_allclose(scale * solve_all(matrix, right, alphas), scale * one_by_one(matrix, right, alphas), 1e-6, 1e-6)
    assert np.array_equal(matrix, before)


@pytest.mark.parametrize("size", [40, 410])
def test_columns_that_are_zero_or_stand_alone_need_no_reflection(size):
    matrix, right, alphas = np.diag(np.arange(size) % 3.0), np.ones((size, 1)), np.array([2.0, 0.5])
    matrix[5:9, 5:9] += 1
    assert_allclose(solve_all(matrix, right, alphas), one_by_one(matrix, right, alphas), 1e-12)


def test_a_sum_that_is_not_positive_definite_spoils_no_other():
    matrix, right = np.array([[1.0, 2, 0], [2, 1, 0], [0, 0, 1]]), np.ones((3, 2))
    solutions = solve_all(matrix, right, np.array([3.0, 0.5, 1.5]))
    assert np.isnan(solutions[1]).all()
    assert_allclose(solutions[::2], one_by_one(matrix, right, [3.0, 1.5]), 1e-12)
