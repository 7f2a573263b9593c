"""Settings, the loop, sampling, layer-wise inference and the memory budget.

It serves every method through the interface in `method.py`, and knows none by name.
"""
