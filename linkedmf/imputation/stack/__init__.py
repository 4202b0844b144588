"""The predictors that the stack adds to the signal of a fit."""
