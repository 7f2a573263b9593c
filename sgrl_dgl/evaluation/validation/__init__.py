"""Fits the classifier that is shipped, and says how good it is on labels that it never saw.

fitting.py    the steps, and the record that they fill; docs/formats.md lists its keys
held_out.py   scores and their intervals, thresholds, the confusion matrix and calibration
rivals.py     what simpler means predict for the same nodes
checks.py     columns that give the label away, and labelled nodes that are unlike the rest
verdict.py    the record in plain words
"""
