"""Imputations, imputers and hold-outs in a saved file.

An imputation is stored in two parts. Its tables (`results.py`) always come back as they were. What
its imputer learned (`learned.py`) is used only by code with the same algorithm and constants, and
is otherwise learned again from the stored data. So a new algorithm changes `learned.py` alone.
"""
