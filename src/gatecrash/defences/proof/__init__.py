"""The check behind both certificates: every step of a model must be on a list of those that are known to be local.

Each row of a tensor belongs to one node: a node's row to itself, and an edge's to its receiver. A listed step computes
a row from rows of the same node, and from those of the node that sends along the edge. No rule reads a tensor's values.
The engine's trace is no such proof: it infers its formulas from the values in an example, so that it reaches further.
"""
