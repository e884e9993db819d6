"""The eliminated solve: by the Gram matrix where that is accurate, or else by QR."""

from ._algebra import EPS, ROUNDINGS, cholesky, combined, jittered, squared
from ._gram import GramSolution, gram_solution
from ._qr import QRSolution
from ._solution import Linearisation, Rules, Solution
