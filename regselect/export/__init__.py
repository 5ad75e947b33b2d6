"""The chosen model as statsmodels results that behave as those of its formula API do."""

# Saved results name their classes as members of this package.
from .building import export
from .data import FormulaData
from .models import FormulaGLM, FormulaOLS, FormulaWLS
from .results import FormulaGLMResults, FormulaOLSResults, FormulaRegularizedResults, FormulaWLSResults
