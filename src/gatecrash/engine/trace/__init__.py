"""From the operators that a model calls to formulas that hold on any graph."""
