"""A lower bound on a smoothed model's accuracy under any injection, with attacks on that same model beside it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gatecrash.attacks.constraints.stealth import check_can_hide
from gatecrash.core.errors import InputError, require_choice, require_count
from gatecrash.core.graph.from_pyg import AnyGraph, as_graph
from gatecrash.core.graph.graph import Graph
from gatecrash.core.graph.selection import ids_of
from gatecrash.core.runtime.devices import using_device
from gatecrash.core.runtime.progress import announce
from gatecrash.core.runtime.seeds import stream
from gatecrash.core.threads import threads_for
from gatecrash.core.threat.goal import Aim, Goal
from gatecrash.core.threat.threat import Threat
from gatecrash.defences.smoothing.bounds import certified_nodes, least_lead, least_leads, top_two
from gatecrash.defences.smoothing.locality import require_local
from gatecrash.defences.smoothing.noise import Noise, sample_keys
from gatecrash.defences.smoothing.noisy_graph import NoisyGraph
from gatecrash.defences.smoothing.training import trained_under_noise
from gatecrash.defences.smoothing.voting import smoothed
from gatecrash.evaluate.audit.gates import gates_on
from gatecrash.evaluate.audit.plan import Attacks, name_attacks
from gatecrash.evaluate.audit.runner import AnyAttack
from gatecrash.evaluate.certify.attacks import (
    DEFAULT_ATTACKS,
    SMOOTHED_ATTACKS,
    attempts,
    full_budget,
    possible_attacks,
)
from gatecrash.evaluate.certify.certificate import CERTIFICATE_FILE, Certificate
from gatecrash.evaluate.certify.reference import without_graph
from gatecrash.evaluate.certify.trust import TrustCertificate, prove
from gatecrash.evaluate.claims import Claims
from gatecrash.evaluate.folder import format_of
from gatecrash.evaluate.judge import Judge
from gatecrash.metrics.classes import imbalance
from gatecrash.models.adapter.classifier import Classifier, Threshold, as_classifier, threshold_on, with_model_classes
from gatecrash.models.training.fitting import Recipe
from gatecrash.models.training.provenance import marked
from gatecrash.models.training.supervised import untrained
from gatecrash.models.zoo.builtin import LAYERS, Architecture
from gatecrash.models.zoo.trust import Trusted
from gatecrash.results.certificate import Smoothing, VoteCounts
from gatecrash.results.proof import PROOF_KIND

MAX_DEGREE = 5
ALPHA = 0.01
SAMPLES = 10_000
MOST_SAMPLES = 10**8


def certify(
    model: nn.Module | str,
    graph: AnyGraph,
    threat: Threat | None = None,
    *,
    goal: Goal | None = None,
    p_e: float = Noise.p_e,
    p_n: float = Noise.p_n,
    alpha: float = ALPHA,
    samples: int = SAMPLES,
    retrain: bool = False,
    epochs: int | None = None,
    attacks: Attacks = DEFAULT_ATTACKS,
    seed: int = 0,
    threshold: Threshold = None,
    min_accuracy: float | None = None,
    graph_free: bool = False,
    device: str | torch.device = "auto",
) -> Any:
    """Let the model vote over random deletions, and prove how many fake nodes cannot change each target's vote.

    That gives a `Certificate`. A `Trusted` model needs no votes and gets a `TrustCertificate`, for any number of fake
    nodes: it takes no noise, and its only attack is by controlled established accounts.

    Args:
        model: A built-in kind, which is trained under the noise, or a local module, which is left as it was.
        graph: The graph, exactly as the model is to be given it.
        threat: The certificate assumes only its `max_degree`, by default 5, and its headline is for `nodes`.
            The attacks keep to all of it. By default each fake node has `max_degree` edges.
        goal: The targets. By default the test nodes.
        p_e: The chance that a link is deleted.
        p_n: The chance that all of a node's links are.
        alpha: The chance that any target's certificate is wrong.
        samples: The noisy graphs that vote.
        retrain: First train a copy of the module under the noise, and certify that.
        epochs: Of training under noise. By default 200.
        attacks: As for `audit`, and `crowding`, which is made for a smoothed model. An empty list runs none.
        seed: The same seed gives the same result on the CPU.
        threshold: With two classes, the probability above which a sample votes for one, as for `audit`.
        min_accuracy: A gate: `passed` is false if the certified accuracy is below it.
        graph_free: As for `audit`.
        device: Where the library's attacks take their steps and the MLP is trained. Votes are cast on the CPU.
    """
    with using_device(device):
        graph = as_graph(graph, getattr(goal, "node_type", None))
        if isinstance(model, Trusted):
            check_proof_settings(retrain, epochs, Noise.checked(p_e, p_n), attacks)
            settings = {"attacks": bool(attacks), "seed": seed, "threshold": threshold, "min_accuracy": min_accuracy}
            settings["graph_free"] = graph_free
            return prove(model, with_model_classes(graph, model), threat, goal, **settings)  # type: ignore[arg-type]
        plan = CertifyPlan.of(
            graph if isinstance(model, str) else with_model_classes(graph, model),
            threat or Threat(),
            goal or Goal(),
            Noise.checked(p_e, p_n),
            alpha=alpha,
            samples=samples,
            trains=retrain or isinstance(model, str),
            epochs=epochs,
            attacks=attacks,
            seed=seed,
            threshold=threshold,
            min_accuracy=min_accuracy,
            graph_free=graph_free,
        )
        return plan.run(model)


def check_proof_settings(retrain: bool, epochs: int | None, noise: Noise, attacks: Attacks) -> None:
    if retrain or epochs is not None or noise != Noise():
        raise InputError("A Trusted model is certified as it is, without noise or training.")
    if attacks and attacks != DEFAULT_ATTACKS:
        raise InputError("A Trusted model is attacked through established accounts or not at all, so name no attack.")


def load_certificate(folder: str | PathLike[str]) -> Any:
    """Read a folder that `gatecrash certify --out` or a certificate's `save` wrote."""
    folder = Path(folder).parent if Path(folder).name == CERTIFICATE_FILE else Path(folder)
    is_proof = format_of(folder / CERTIFICATE_FILE) == f"gatecrash-{PROOF_KIND}"
    return TrustCertificate.load(folder) if is_proof else Certificate.load(folder)


@dataclass(frozen=True, eq=False)
class CertifyPlan:
    """All of a certification but the model, checked. `recipe` is that of training under noise, if there is any."""

    graph: Graph
    threat: Threat
    aim: Aim
    noise: Noise
    alpha: float
    samples: int
    recipe: Recipe | None
    attacks: dict[str, AnyAttack]
    seed: int
    threshold: float | None
    min_accuracy: float | None
    claims: Claims

    @classmethod
    def of(
        cls,
        graph: Graph,
        threat: Threat,
        goal: Goal,
        noise: Noise,
        *,
        alpha: float,
        samples: int,
        trains: bool,
        epochs: int | None,
        attacks: Attacks,
        seed: int,
        threshold: Threshold,
        min_accuracy: float | None,
        graph_free: bool = False,
    ) -> CertifyPlan:
        require_count("seed", seed, least=0)
        if not (isinstance(threat, Threat) and isinstance(goal, Goal)):
            raise InputError("threat and goal must be a gatecrash.Threat and a gatecrash.Goal.")
        graph.require_no_schema("A certificate by smoothing, unlike that of a Trusted model,")
        if goal.to is not None:
            raise InputError("A certificate rules out every change of a prediction, so its goal takes no `to`.")
        aim = goal.on(graph)
        if graph.num_classes < 2:
            raise InputError("A vote needs two classes or more, and the graph's labels hold fewer.")
        _check_confidence(alpha, samples, len(aim.targets) * graph.num_classes)
        second = threshold_on(threshold, graph)
        gates_on(graph, aim, min_accuracy, None)
        if trains and not len(graph.labelled(graph.train)):
            raise InputError("Training under noise needs labelled training nodes. Give `y` and a `train_mask`.")
        if epochs is not None and not trains:
            raise InputError("epochs are for training under noise: name a built-in kind, or ask to retrain.")
        recipe = Recipe(Recipe.epochs if epochs is None else epochs) if trains else None
        named = {} if isinstance(attacks, Sequence) and not attacks else name_attacks(attacks, SMOOTHED_ATTACKS)
        threat.require_only_fakes("A certificate")
        threat = replace(threat.with_direction(), max_degree=threat.max_degree or MAX_DEGREE)
        budget = threat.on(graph, aim.targets)
        if named:
            check_can_hide(graph, budget)
        threat, claims = replace(threat, nodes=budget.nodes), Claims.of(graph, graph_free)
        return cls(
            graph, threat, aim, noise, float(alpha), int(samples), recipe, named, seed, second, min_accuracy, claims
        )

    def run(self, model: nn.Module | str, command: tuple[str, ...] | None = None) -> Certificate:
        with threads_for(self.graph):
            return self._run(model, command)

    def _run(self, model: nn.Module | str, command: tuple[str, ...] | None) -> Certificate:
        noisy, targets = NoisyGraph(self.graph, self.noise), self.aim.targets
        budget = full_budget(self.threat, self.graph, targets)
        trained = None if self.recipe is None else self._trained(model, noisy, self.recipe)
        classifier = self._classifier(model if trained is None else trained)
        judge = Judge(classifier, self.graph, budget, self.aim, self.threshold, self.claims)
        announce(f"Voting over {self.samples:,} samples")
        voter = smoothed(judge.model, noisy, targets, sample_keys(self.samples, stream(self.seed, "votes")))
        radii = certified_nodes(least_leads(voter.votes, self.alpha), self.noise, self.threat.max_degree or MAX_DEGREE)
        first, second = top_two(voter.votes)
        vote_counts = VoteCounts(
            ids=tuple(ids_of(self.graph, targets)),
            labels=self.graph.y.numpy()[targets].tolist(),
            predictions=voter.votes.argmax(1).tolist(),
            alone=voter.alone.tolist(),
            votes=first.tolist(),
            runner_up_votes=second.tolist(),
            certified_nodes=radii.tolist(),
        )
        smoothing = Smoothing(
            **vars(self.noise),
            alpha=self.alpha,
            samples=self.samples,
            trained_under_noise=trained is not None,
            way=voter.way,
        )
        attacks, notes = possible_attacks(self.attacks, judge)
        mlp, unbalanced = without_graph(self.graph, budget, self.aim, self.threshold, self.seed), imbalance(self.graph)
        return Certificate(
            judge.setting(self.seed, command),
            smoothing,
            vote_counts,
            tuple(attempts(attacks, self.threat, judge, voter, radii, self.seed)),
            judge.clean.accuracy,
            None if mlp is None else mlp.accuracy,
            self.min_accuracy,
            (*judge.model.notes, *notes),
            judge.model.builtin or trained,
            None if judge.model.builtin or trained is None else _weights(trained),
            judge.doubts,
            None if unbalanced is None or unbalanced.rare not in vote_counts.labels else unbalanced.rare,
            None if mlp is None else mlp.recall,
        )

    def _classifier(self, model: nn.Module | str) -> Classifier:
        if isinstance(model, str):
            require_choice("model", model, LAYERS)
            architecture = Architecture(model, self.graph.num_features, self.graph.num_classes)
            model = untrained(architecture, self.graph, stream(self.seed, "victim")).cpu().eval()
        return as_classifier(model, self.graph, self.threat.fake_edge)

    def _trained(self, model: nn.Module | str, noisy: NoisyGraph, recipe: Recipe) -> nn.Module:
        start = self._classifier(model)
        require_local(start, noisy)
        announce(f"Training {start.name} under noise")
        trained = trained_under_noise(start, noisy, recipe, stream(self.seed, "training under noise"))
        return marked(trained, self.graph, None if isinstance(model, str) else model)


def _check_confidence(alpha: float, samples: int, chances: int) -> None:
    """`chances` is the number of targets times the number of classes."""
    if not (isinstance(alpha, Real) and 0 < alpha < 1):
        raise InputError(f"alpha must be a probability above 0 and under 1, such as 0.01, not {alpha!r}.")
    require_count("samples", samples)
    if samples > MOST_SAMPLES:
        raise InputError(f"{samples:,} samples are past the limit of {MOST_SAMPLES:,}.")
    every = np.array(samples)
    if not least_lead(every, np.array(0), every, alpha / (2 * chances)) > 0:
        raise InputError(f"With {samples:,} samples and alpha {alpha:g}, even a unanimous vote abstains. Take more.")


def _weights(model: nn.Module) -> dict[str, Tensor]:
    return {name: value for name, value in model.state_dict().items() if isinstance(value, Tensor)}
