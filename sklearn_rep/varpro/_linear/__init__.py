"""The eliminated solve: by the Gram matrix where that is accurate, or else by QR."""

from ._algebra import EPS, ROUNDINGS, cholesky, cholesky_solve, combined, squared
from ._batched import qr
from ._gram import GramSolution, gram_solution
from ._normal import NormalSolution
from ._qr import QRSolution
from ._small import (
    dot,
    finite,
    host,
    products,
    small,
    small_beside,
    small_products,
    whitening,
    whitening_across,
)
from ._solution import Linearisation, Rules, Solution
