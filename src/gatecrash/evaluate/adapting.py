"""The default attacks, and what follows them when the model shows signs of a defence.

Nothing here knows which defence that is. It reads only what trials and runs achieved.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from gatecrash.attacks import ATTACKS, QUERY_ATTACKS, Coverage, Manner, Query
from gatecrash.attacks.problem import Transfer, WhiteBox
from gatecrash.attacks.retuning import Refining, Retuning, blind_manners
from gatecrash.attacks.sounding import Sounding
from gatecrash.core.goal import Aim
from gatecrash.core.progress import track
from gatecrash.core.seeds import stream
from gatecrash.evaluate.campaign import Campaign
from gatecrash.evaluate.curve import stages
from gatecrash.evaluate.run import Run

DEFAULT_ATTACKS = ("coverage", "r-nia", "pgd")
CLEAR_LEAD = 1.01
SIGNS = {
    "zero": "they are zero",
    "misleading": "they point the wrong way",
    "transfer": "an attack without them did more harm",
    "budget": "a part of the best injection did more harm than the whole",
}


@dataclass(eq=False)
class Adapting:
    """The work against one aim. `sign` is the first reason found to distrust the gradients."""

    campaign: Campaign
    aim: Aim
    sign: str | None = None
    manners: list[Manner] = field(default_factory=list)
    _resists: bool = field(default=False, init=False)
    _knows_model: bool = field(default=False, init=False)

    def attack(self, accesses: Sequence[str]) -> list[str]:
        """Run the attacks, and return notes on what they showed."""
        if WhiteBox.access in accesses:
            self._follow_gradients()
        if Transfer.access in accesses:
            self._transfer()
        if Query.access in accesses:
            self.campaign.run("query", QUERY_ATTACKS["query"], self.campaign.problem(Query.access, self.aim))
        if WhiteBox.access not in accesses:
            return []
        self.sign = self.sign or self._later_sign()
        if self.sign:
            self.campaign.run("query", QUERY_ATTACKS["query"], self.campaign.white_box_queries(self.aim))
        return self._notes()

    def _follow_gradients(self) -> None:
        campaign, coverage = self.campaign, ATTACKS["coverage"]
        assert isinstance(coverage, Coverage)
        if not campaign.judge.model.has_gradient:
            self.sign = "zero"
            return
        problem = campaign.white_box(self.aim)
        if not problem.budget.domain.is_fixed:
            sounding = Sounding(problem, stream(campaign.seed, "sounding"))
            if (gradient := sounding.gradient()) != "useful":
                self.sign = gradient
                if gradient != "overshot":
                    return
            self.manners = sounding.better_manners(coverage)
            del sounding
        self._knows_model = True
        attacks = {name: ATTACKS[name] for name in DEFAULT_ATTACKS}
        attacks |= {_name(manner): replace(coverage, manner=manner) for manner in self.manners}
        runs = [
            campaign.run(name, attack, problem) for name, attack in track(list(attacks.items()), "white-box attacks")
        ]
        freer = replace(coverage, manner=Manner(self.manners[0].homophily if self.manners else 0.0))
        if self.manners:
            best = max(runs, key=self._harm)
            runs.append(campaign.run("coverage (refined)", Refining(freer, best.injection), problem))
            plain, adapted = runs[: len(DEFAULT_ATTACKS)], runs[len(DEFAULT_ATTACKS) :]
            self._resists = self._beats(max(adapted, key=self._harm), max(plain, key=self._harm))
        if problem.budget.edges >= len(self.aim.targets) and all(run.verdict.success < 1 for run in runs):
            # With an edge for every target, linking those that stand in turn can beat a plan for sharing edges.
            in_turn = campaign.run("afgsm", ATTACKS["afgsm"], problem)
            campaign.run("afgsm (refined)", Refining(freer, in_turn.injection), problem)

    def _transfer(self) -> None:
        campaign, coverage = self.campaign, ATTACKS["coverage"]
        assert isinstance(coverage, Coverage)
        problem = campaign.problem(Transfer.access, self.aim)
        runs = {name: campaign.run(name, ATTACKS[name], problem) for name in track(DEFAULT_ATTACKS, "transfer attacks")}
        if self._resists or not self._knows_model:
            # A transfer attacker cannot know the manner that the trials found, so it tries several.
            for manner in blind_manners(problem):
                retuning = Retuning(replace(coverage, manner=manner), runs["coverage"].injection)
                campaign.run(_name(manner), retuning, problem)

    def _later_sign(self) -> str | None:
        campaign = self.campaign
        best = max(campaign.aimed_at(self.aim, WhiteBox.access), key=self._harm)
        if any(self._beats(run, best) for run in campaign.aimed_at(self.aim)):
            return "transfer"
        parts = stages(best, campaign.judge, self.aim.targets, campaign.parts)
        return "budget" if any(self._beats(part, best) for part in parts) else None

    def _harm(self, run: Run) -> float:
        """For how many more targets the aim is met than without an attack."""
        judge = self.campaign.judge
        if self.aim is judge.aim:
            return (run.verdict.success - judge.clean.success) * len(self.aim.targets)
        rare = int(judge.graph.y[self.aim.targets[0]])
        return ((judge.clean.recall[rare] or 0) - (run.verdict.recall[rare] or 0)) * len(self.aim.targets)

    def _beats(self, run: Run, other: Run) -> bool:
        # One target more is chance.
        return self._harm(run) > CLEAR_LEAD * self._harm(other) + 1.5

    def _notes(self) -> list[str]:
        notes = []
        *followed, last = self.campaign.aimed_at(self.aim, WhiteBox.access)
        if self.sign == "overshot":
            notes.append("Outliers stretch the features' range past where gradients hold, so queries were used too.")
        elif self.sign and not followed:
            notes.append(f"The model's gradients were useless: {SIGNS[self.sign]}. It was attacked by queries instead.")
        elif self.sign:
            outcome = "did more" if self._beats(last, max(followed, key=self._harm)) else "did no more"
            notes.append(
                f"The model's gradients may be masked: {SIGNS[self.sign]}. It was also attacked by queries, which "
                f"{outcome} than following the gradients."
            )
        if self._resists:
            notes.append("The model resists unusual fake nodes, so the audit also made ones that resemble real nodes.")
        return notes


def _name(manner: Manner) -> str:
    return f"coverage ({manner})"
