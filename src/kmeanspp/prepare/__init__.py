"""From a table to the rows that an estimator takes: choosing columns, filling gaps, scaling, finding words."""
