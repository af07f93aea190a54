"""The judge, the audit, and their results."""
