"""One injection against all the targets, from each of several attacks."""

from gatecrash.evaluate.audit.plan import ACCESSES, AuditPlan, audit

__all__ = ["ACCESSES", "AuditPlan", "audit"]
