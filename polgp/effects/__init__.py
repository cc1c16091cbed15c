"""Averages, contrasts and predictions: the functionals that users ask for.

`margins.py` is the way in. It reads a call with `question/`; `request.py` turns that into the
`Estimand` of `estimand.py`; and the result is the `Effects` of `effects.py`.
"""
