"""Node-aware bi-smoothing (Lai et al. 2024): a model votes over random deletions of nodes and edges."""
