"""The values under one injection, against which many small edits are scored at once and then committed."""
