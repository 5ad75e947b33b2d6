"""The reported model, which statsmodels fits, and its predictions."""
