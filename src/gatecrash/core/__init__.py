"""The values that every other part shares: graph, threat, goal and injection."""
