"""From what users pass to what the core reads.

Every fit and prediction takes four steps. `reader` reads each column once; `formulas` evaluates
each term on all the rows; `model_frame` drops rows by one mask; and `coding` turns factors and
interactions into a table. The outcome is a `ModelData`, whose `Recipe` repeats the steps later.
"""
