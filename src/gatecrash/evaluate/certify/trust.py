"""The certificate of a `Trusted` model, which needs no sampling, and its folder."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from torch import nn

from gatecrash.core.errors import InputError, require_count
from gatecrash.core.graph.graph import Graph
from gatecrash.core.graph.selection import ids_of
from gatecrash.core.runtime.progress import announce
from gatecrash.core.threat.goal import Goal
from gatecrash.core.threat.threat import Threat
from gatecrash.evaluate.audit.plan import AuditPlan
from gatecrash.evaluate.audit.trust import trust_scores
from gatecrash.evaluate.certify.certificate import CERTIFICATE_FILE, CERTIFICATE_FOLDER, PREFIX
from gatecrash.evaluate.certify.reference import without_graph
from gatecrash.evaluate.folder import DigestNamed, index_json, read_record
from gatecrash.models.adapter.classifier import Threshold
from gatecrash.models.zoo.storage import load_model, pack_model
from gatecrash.models.zoo.trust import Trusted
from gatecrash.report.proof_views import views
from gatecrash.results.proof import PROOF_FORMAT, PROOF_KIND, Proof


@dataclass(frozen=True, eq=False, repr=False)
class TrustCertificate:
    """No number of fake nodes changes any real node's prediction. `model` is the one certified, if it is built in."""

    proof: Proof
    model: nn.Module | None

    def __repr__(self) -> str:
        return f"TrustCertificate(certified_accuracy={self.certified_accuracy:.3f})"

    @property
    def certified_accuracy(self) -> float:
        return self.proof.certified_accuracy

    @property
    def doubts(self) -> tuple[str, ...]:
        return self.proof.doubts

    @property
    def passed(self) -> bool:
        return self.proof.passed

    def certified_at(self, nodes: int, of_class: int | None = None) -> float | None:
        """The accuracy, or one class's recall. It is the same for any number of fake nodes."""
        require_count("nodes", nodes, least=0)
        return self.certified_accuracy if of_class is None else self.proof.recall[of_class]

    def to_dict(self) -> dict[str, Any]:
        """What `certificate.json` holds."""
        return self._described(Path())[0].model_dump(mode="json")

    def save(self, folder: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write `certificate.json`, the page, the CSV file and a built-in model."""
        folder = Path(folder)
        proof, data = self._described(folder)
        files = data | {CERTIFICATE_FILE: index_json(proof)} | views(proof)
        graph = self.proof.setting.graph
        CERTIFICATE_FOLDER.write(folder, files, graph, overwrite, lambda: filter(None, [_read(folder).model_file]))

    @classmethod
    def load(cls, folder: Path) -> TrustCertificate:
        proof = _read(folder)
        model = None if proof.model_file is None else load_model(folder / proof.model_file)
        return cls(proof.model_copy(update={"setting": proof.setting.read_from(folder), "model_file": None}), model)

    def _described(self, folder: Path) -> tuple[Proof, dict[str, bytes]]:
        files = DigestNamed()
        name = None if self.model is None else files.add(f"{PREFIX}model", pack_model(self.model))
        return self.proof.model_copy(
            update={"setting": self.proof.setting.written_in(folder), "model_file": name}
        ), files


def prove(
    model: Trusted,
    graph: Graph,
    threat: Threat | None,
    goal: Goal | None,
    *,
    attacks: bool,
    seed: int,
    threshold: Threshold,
    min_accuracy: float | None,
    graph_free: bool = False,
    command: tuple[str, ...] | None = None,
) -> TrustCertificate:
    """A model that leaks is refused, with what leaks."""
    plan = AuditPlan.of(
        graph, threat, goal, None, None, seed, threshold=threshold, min_accuracy=min_accuracy, graph_free=graph_free
    )
    if plan.aim.to is not None:
        raise InputError("A certificate rules out every change of a prediction, so its goal takes no `to`.")
    if min_accuracy is not None and len(plan.budget.controlled):
        raise InputError("The proof does not cover controlled nodes, so it is no gate against them. Gate an audit.")
    with plan.attacking(model) as runner:
        judge, subject = runner.judge, plan.leading_subject(runner.judge.graph)
        announce("Following the model's operations")
        if judge.leaks:
            raise InputError(f"{judge.model.name} cannot be proven immune to fake nodes. {' '.join(judge.leaks)}")
        assert judge.model.senders is not None
        accuracy, targets = 1.0 if judge.clean.accuracy is None else judge.clean.accuracy, plan.aim.targets
        mlp = without_graph(graph, plan.budget, plan.aim, plan.threshold, seed)
        proof = Proof(
            certified_accuracy=accuracy,
            recall=judge.clean.recall,
            mlp=None if mlp is None else subject.left(mlp),
            min_accuracy=min_accuracy,
            passed=not judge.doubts and accuracy >= (min_accuracy or 0),
            doubts=judge.doubts,
            notes=judge.model.notes,
            trust=trust_scores(judge, subject, seed, attacks),
            setting=judge.setting(seed, command),
            ids=tuple(ids_of(graph, targets)),
            labels=tuple(graph.y[targets].tolist()),
            predictions=tuple(judge.clean_outcome.classes.tolist()),
            established=tuple(judge.model.senders.real[targets].tolist()),
        )
    return TrustCertificate(proof, judge.model.storable)


def _read(folder: Path) -> Proof:
    return read_record(folder / CERTIFICATE_FILE, Proof, PROOF_KIND, PROOF_FORMAT)
