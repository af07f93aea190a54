"""A lower bound on a smoothed model's accuracy under any injection, with attacks on that same model beside it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
import torch
from torch import Tensor, nn

from gatecrash.attacks.constraints.stealth import check_can_hide
from gatecrash.core.errors import InputError, require_choice, require_count
from gatecrash.core.graph.graph import AnyGraph, Graph, as_graph
from gatecrash.core.graph.selection import ids_of
from gatecrash.core.runtime.devices import current_device, using_device
from gatecrash.core.runtime.progress import announce
from gatecrash.core.runtime.seeds import stream
from gatecrash.core.threads import threads_for
from gatecrash.core.threat.goal import Aim, Goal
from gatecrash.core.threat.threat import Budget, Threat
from gatecrash.defences.smoothing.bounds import certified_nodes, least_lead, least_leads, top_two
from gatecrash.defences.smoothing.locality import require_local
from gatecrash.defences.smoothing.noise import Noise, sample_keys
from gatecrash.defences.smoothing.noisy_graph import NoisyGraph
from gatecrash.defences.smoothing.training import trained_under_noise
from gatecrash.defences.smoothing.voting import smoothed
from gatecrash.defences.training import train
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
from gatecrash.evaluate.certify.certificate import Certificate
from gatecrash.evaluate.judge import Judge
from gatecrash.models.adapter.classifier import Classifier, as_classifier, check_threshold, with_model_classes
from gatecrash.models.training.fitting import Recipe
from gatecrash.models.training.supervised import untrained
from gatecrash.models.zoo.builtin import LAYERS, Architecture
from gatecrash.results.certificate import Smoothing, VoteCounts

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
    threshold: float | None = None,
    min_accuracy: float | None = None,
    device: str | torch.device = "auto",
) -> Certificate:
    """Let the model vote over random deletions, and prove how many fake nodes cannot change each target's vote.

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
        threshold: With two classes, the probability of class 1 above which a sample votes for it.
        min_accuracy: A gate: `passed` is false if the certified accuracy is below it.
        device: Where the library's attacks take their steps and the MLP is trained. Votes are cast on the CPU.
    """
    with using_device(device):
        graph = as_graph(graph)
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
        )
        return plan.run(model)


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
        threshold: float | None,
        min_accuracy: float | None,
    ) -> "CertifyPlan":
        require_count("seed", seed, least=0)
        if not (isinstance(threat, Threat) and isinstance(goal, Goal)):
            raise InputError("threat and goal must be a gatecrash.Threat and a gatecrash.Goal.")
        graph.require_no_schema("A certificate by smoothing")
        if goal.to is not None:
            raise InputError("A certificate rules out every change of a prediction, so its goal takes no `to`.")
        aim = goal.on(graph)
        if graph.num_classes < 2:
            raise InputError("A vote needs two classes or more, and the graph's labels hold fewer.")
        _check_confidence(alpha, samples, len(aim.targets) * graph.num_classes)
        check_threshold(threshold, graph)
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
        threat = replace(threat, nodes=budget.nodes)
        return cls(graph, threat, aim, noise, float(alpha), int(samples), recipe, named, seed, threshold, min_accuracy)

    def run(self, model: nn.Module | str, command: tuple[str, ...] | None = None) -> Certificate:
        with threads_for(self.graph):
            return self._run(model, command)

    def _run(self, model: nn.Module | str, command: tuple[str, ...] | None) -> Certificate:
        noisy, targets = NoisyGraph(self.graph, self.noise), self.aim.targets
        budget = full_budget(self.threat, self.graph, targets)
        trained = None if self.recipe is None else self._trained(model, noisy, self.recipe)
        judge = Judge(
            self._classifier(model if trained is None else trained), self.graph, budget, self.aim, self.threshold
        )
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
        return Certificate(
            judge.setting(self.seed, command),
            smoothing,
            vote_counts,
            tuple(attempts(attacks, self.threat, judge, voter, radii, self.seed)),
            judge.clean.accuracy,
            self._mlp_accuracy(budget),
            self.min_accuracy,
            (*judge.model.notes, *notes),
            judge.model.builtin or trained,
            None if judge.model.builtin or trained is None else _weights(trained),
            judge.doubts,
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
        return trained_under_noise(start, noisy, recipe, stream(self.seed, "training under noise"))

    def _mlp_accuracy(self, budget: Budget) -> float | None:
        graph = self.graph
        if not (len(graph.labelled(graph.train)) and len(graph.labelled(self.aim.targets))):
            return None
        announce("Training the MLP")
        mlp = train("mlp", graph, self.seed, device=current_device())
        return Judge(mlp, graph, budget, self.aim, self.threshold).clean.accuracy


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
