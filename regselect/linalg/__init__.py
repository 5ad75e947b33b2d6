"""Linear algebra on columns and terms. It knows nothing of frames, methods or criteria."""

from .eigen import eigen, largest_eigen
from .lapack import inverse_triangle, triangle
from .levels import NO_ROWS, Block, Levels
from .moments import TRUSTED_CONDITION, Moments, merge
from .qr import Residuals, SubsetQR
from .rank import full_model, in_turn
from .scanning import MostlyZero
from .standardised import Standardised
from .terms import Terms, owners, subset_count
from .tiles import cholesky, cross, product, spans
