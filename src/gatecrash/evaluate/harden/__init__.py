"""Candidate defences, their audits, and the choice among them."""
