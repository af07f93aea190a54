"""Audit a fraud classifier on a database export: one CSV file of accounts, and one of the transfers between them."""

import csv
import tempfile
from pathlib import Path

import numpy as np

import gatecrash


def write_export(folder: Path, accounts: int = 300) -> None:
    """A generated export, in place of yours. Fraudsters are newer, and mostly pay each other."""
    rng = np.random.default_rng(0)
    fraud = rng.random(accounts) < 0.3
    with (folder / "accounts.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["account", "email", "age_years", "verified", "plan", "status"])
        for number, bad in enumerate(fraud):
            age, verified = round(rng.exponential(1 if bad else 3), 1), rng.random() < (0.3 if bad else 0.8)
            plan, status = rng.choice(["free", "pro"]), "fraud" if bad else "honest"
            table.writerow([f"A{number:03}", f"user{number}@example.com", age, verified, plan, status])
    with (folder / "transfers.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["sender", "receiver"])
        for sender in rng.integers(accounts, size=2 * accounts):
            peers = np.flatnonzero(fraud == fraud[sender]) if rng.random() < 0.9 else accounts
            table.writerow([f"A{sender:03}", f"A{rng.choice(peers):03}"])


with tempfile.TemporaryDirectory() as export:
    write_export(Path(export))
    graph = gatecrash.load(export, id="account", label="status", ignore=["email"])
print(*graph.notes, sep="\n")

model = gatecrash.train("gcn", graph, hidden=16, epochs=100)
result = gatecrash.audit(model, graph, gatecrash.Threat(nodes=10, edges=50), access="white-box", attacks=["coverage"])
print(f"Accuracy falls from {result.clean_accuracy:.1%} to at most {result.robust_accuracy:.1%}.")
print("Flipped:", ", ".join(graph.node_ids[node] for node in result.strongest.verdict.flipped))
