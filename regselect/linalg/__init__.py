"""Linear algebra on columns and terms. It knows nothing of frames, methods or criteria."""

from .eigen import largest_eigen
from .levels import NO_ROWS, Block, Levels
from .moments import TRUSTED_CONDITION, Moments, merge, triangle
from .qr import Residuals, SubsetQR, full_model, in_turn
from .standardised import Standardised
from .terms import Terms, owners, subset_count
