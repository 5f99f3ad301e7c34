"""Factorisations of covariance matrices, by LAPACK."""

from contextlib import AbstractContextManager, nullcontext

import numpy as np
from scipy.linalg import lapack

from culmen.kernels.threads import serial_blas

DEPENDENT = 1e-10
"""A column with less than this share of its variance left, given those before it, adds nothing."""


def _one_thread(width: int) -> AbstractContextManager[None]:
    # Small matrices never start BLAS's threads.
    return serial_blas() if width >= 48 else nullcontext()


def cholesky(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lower factors of a stack, and the share of each column's variance that is its own.

    The shares of a matrix that is not positive definite are all 0.
    """
    factors = np.array(matrices, order="C")
    with _one_thread(factors.shape[-1]):
        # LAPACK works in place on the transpose, whose upper triangle is our lower one.
        failed = [lapack.dpotrf(f.T, overwrite_a=True)[1] != 0 for f in factors if f.size]
    variances = matrices.diagonal(0, 1, 2)
    shares = factors.diagonal(0, 1, 2) ** 2 / np.where(variances > 0, variances, np.inf)
    if any(failed):
        shares[failed] = 0.0
    return factors, shares


def invert_lower(factors: np.ndarray) -> np.ndarray:
    """Inverses of a stack of lower factors, with rows of zeros added up to a multiple of 4."""
    count, width = factors.shape[:2]
    inverses = np.zeros((count, -(-width // 4) * 4, width))
    inverses[:, :width] = factors
    with _one_thread(width):
        for inverse in inverses if width else ():
            lapack.dtrtri(inverse[:width].T, overwrite_c=True)
    return inverses


def solve_lower(factor: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """`inv(factor) @ columns`."""
    with _one_thread(len(factor)):
        return np.asarray(lapack.dtrtrs(factor.T, columns, trans=1)[0]) if factor.size else columns


def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`left @ right`, on one thread."""
    with _one_thread(max(left.shape[-2:] + right.shape[-1:])):
        return np.asarray(np.matmul(left, right))


def dependent_columns(scatter: np.ndarray) -> np.ndarray:
    """Which columns are linear functions of earlier ones."""
    # The jitter carries the factorisation past a dependent column, far below the threshold.
    for jitter in (1e-14, 1e-13, 1e-12, 1e-11):
        shares = cholesky((scatter + np.diag(jitter * scatter.diagonal()))[None])[1][0]
        if shares.any():
            return np.asarray(shares < DEPENDENT)
    return np.zeros(len(scatter), bool)


def triangle(rows: np.ndarray) -> np.ndarray:
    """R of the QR factorisation: a square matrix with the same R.T @ R as `rows`."""
    with serial_blas():
        return np.asarray(np.linalg.qr(rows, mode="r"))
