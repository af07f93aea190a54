"""The default attacks: what runs, under which access, when, and from which start.

Any change here or to the efforts that can move a figure raises `VERSION`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from gatecrash.attacks import (
    ATTACKS,
    CONTROLLED_ATTACKS,
    QUERY_ATTACKS,
    Coverage,
    GradientAttack,
    Manner,
    OwnLinks,
    Query,
    Search,
)
from gatecrash.attacks.access.problem import Transfer, WhiteBox
from gatecrash.attacks.coverage.multicover import Multicover
from gatecrash.attacks.links import among
from gatecrash.attacks.manner import PLAIN, blind_manners
from gatecrash.attacks.query.direct import Direct
from gatecrash.attacks.query.search import Starts
from gatecrash.core.threat.injection import Injection
from gatecrash.evaluate.audit.runner import WHITE_BOX_QUERIES, AnyAttack
from gatecrash.evaluate.audit.situation import Situation

VERSION = 6
LEADING = "leading"
"""Stands for the strongest access that the audit has."""
CONTENDING = 0.85
"""The share of the best harm at which a short run earns a long one."""
COPIES_CONTENDING = 0.97
"""The same for copies, where there is little that a longer search could tune."""
RUNG_SHARE = 0.4
"""The share of a restart's queries for a scout with fewer edges."""
CURVE_SHARE = 0.5
"""The same for each budget on the curve."""
RESTART_WORK = 0.4
"""The share of a whole annealing for each restart."""
SHORT_COVERAGE, QUICK_COVERAGE = (4, 8), (2, 4)
"""Rounds and steps."""
FAMILIES = {
    "convolution": ("gcn", "gcn-early", "gcn-midway"),
    "mean": ("sage", "sage-early", "sage-midway"),
    "attention": ("gat",),
}

Attacks = dict[str, AnyAttack]


@dataclass(frozen=True)
class Stage:
    access: str
    attacks: Callable[[Situation], Attacks]
    when: Callable[[Situation], object] = lambda s: True
    start: Callable[[Situation], Starts] = lambda s: None


def _coverage(s: Situation) -> Attacks:
    if not s.asked.adapts:
        return {"coverage": _short_coverage(s)}
    return {"coverage": ATTACKS["coverage"] if s.leading == Transfer.access else s.coverage}


def _short_transfer(s: Situation) -> Attacks:
    return {"coverage": _shortened(replace(s.coverage, surrogates=Search.surrogates), *SHORT_COVERAGE)}


def _families(s: Situation) -> Attacks:
    """What suits one family of victims suits the others so badly that no one injection serves."""
    return {
        **{f"coverage ({name})": replace(s.coverage, surrogates=kinds) for name, kinds in FAMILIES.items()},
        "multicover": Multicover(s.coverage.kinds),
        "coverage (hardened)": replace(s.coverage, surrogates=("gcn-adversarial",), manner=Manner(realistic=True)),
    }


def _only_transfer(s: Situation) -> bool:
    return s.leading == Transfer.access


def _baselines(s: Situation) -> Attacks:
    """With fewer steps, each is longer. They seldom lead, so a scope that only contends goes without."""
    attacks, share = {}, s.asked.baseline_share
    for name in ("r-nia", "pgd") if share and s.has_baselines else ():
        attack = ATTACKS[name]
        assert isinstance(attack, GradientAttack)
        attacks[name] = replace(
            attack, steps=max(round(share * attack.steps), 1), step_size=attack.step_size / share**0.7
        )
    return dict(attacks)


def _better_manners(s: Situation) -> Attacks:
    attack = s.coverage if s.asked.adapts else _shortened(s.coverage, *SHORT_COVERAGE)
    return {f"coverage ({manner})": replace(attack, manner=manner) for manner in s.manners}


def _direct_manners(s: Situation) -> list[Manner]:
    """Where small steps get past the model, the likeness that a short trial favours may only hold the rows back."""
    free = [replace(manner, homophily=0.0) for manner in s.manners if manner.pace < 1]
    return list(dict.fromkeys([*s.manners, *free]))


def _direct_in(manner: Manner, s: Situation, is_short: bool) -> Direct:
    """In full, it moves links as often as `coverage` does in its two phases."""
    return Direct(s.coverage.rounds * (1 if is_short else 2), s.coverage.steps, manner)


def _direct(s: Situation) -> Attacks:
    return {f"direct ({manner})": _direct_in(manner, s, not s.asked.adapts) for manner in _direct_manners(s)}


def _suits_direct(s: Situation) -> bool:
    linkable = among(s.subject.aim.targets, s.scope.budget.linkable)
    return bool(s.named("coverage (") and not s.is_won and linkable.any())


def _blind_manners(s: Situation) -> Attacks:
    """A transfer attacker can make no trials, so it tries several."""
    manners = blind_manners(s.runner.problem(Transfer.access, s.subject, s.scope))
    return {f"coverage ({manner})": replace(s.coverage, manner=manner, rounds=0) for manner in manners}


def _refining(name: str) -> Callable[[Situation], Attacks]:
    return lambda s: {f"{name} (refined)": replace(s.coverage, manner=Manner(best_manner(s).homophily), rounds=1)}


def _stock(name: str) -> Callable[[Situation], Attacks]:
    return lambda s: {name: {**ATTACKS, **QUERY_ATTACKS}[name]}


def _has_an_edge_for_every_target(s: Situation) -> bool:
    """Linking those that stand in turn can then beat a plan for sharing edges."""
    return (
        s.asked.adapts and s.follows_gradients and s.scope.budget.edges >= len(s.subject.aim.targets) and not s.is_won
    )


def _doubts_gradients(s: Situation) -> bool:
    return s.asked.adapts and (s.checks.gradients != "useful" or s.lost_to_transfer) and not s.is_won


def best_manner(s: Situation) -> Manner:
    """That of the best `coverage` or `direct` so far."""
    s = s.wider or s
    manners = _direct_manners(s) if s.named("coverage (") else []
    runs = {manner: s.named(f"coverage ({manner})") + s.named(f"direct ({manner})") for manner in manners}
    return max([*runs, PLAIN], key=lambda manner: s.harm(*runs.get(manner, s.named("coverage")[:1])))


def _shortened(attack: Coverage, rounds: int, steps: int) -> Coverage:
    return replace(attack, rounds=min(attack.rounds, rounds), steps=min(attack.steps, steps))


def _short_coverage(s: Situation) -> Coverage:
    attack = s.coverage
    surrogates = attack.surrogates if s.leading == Transfer.access else Search.surrogates
    attack = replace(attack, surrogates=surrogates, manner=best_manner(s))
    return _shortened(attack, *(SHORT_COVERAGE if s.asked.adapts else QUICK_COVERAGE))


def _opening(s: Situation) -> Coverage | Direct:
    """A short run of whichever did more in the best manner."""
    known, manner = s.wider or s, best_manner(s)
    if known.harm(*known.named(f"direct ({manner})")) > known.harm(*known.named(f"coverage ({manner})")):
        return _direct_in(manner, s, is_short=True)
    return _short_coverage(s)


def _search(s: Situation, share: float = 1, *, opens: bool = False, screens: bool = True) -> AnyAttack:
    if s.leading == Transfer.access:
        return s.coverage if share == 1 else _short_coverage(s)
    opening, work = _opening(s) if opens else None, round(share * RESTART_WORK * s.asked.work, 4)
    return Search(round(share * s.effort.queries), manner=best_manner(s), screens=screens, opening=opening, work=work)


def _opening_contends(s: Situation) -> bool:
    s = s.wider or s
    return s.harm(*s.named("coverage"), *s.named("direct"), *s.named("query")) >= CONTENDING * s.harm(*s.named(""))


def _own_links(s: Situation, share: float = 1) -> OwnLinks:
    """Only the first restart shares the edges with fake nodes, unless that paid."""
    attack, runs = CONTROLLED_ATTACKS["own-links"], s.named("search")
    assert isinstance(attack, OwnLinks)
    shares = not runs or any(run.injection.num_nodes for run in runs)
    fakes = _short_coverage(s) if shares and s.scope.budget.nodes else None
    return replace(attack, rounds=round(share * s.asked.work * attack.rounds), fakes=fakes)


def _restart(s: Situation) -> Attacks:
    """The first goes on from the openings. Each later one makes its own, if they were of any use."""
    done = len(s.named("search"))
    if s.scope.adds_own_links:
        return {f"search {done + 1}": _own_links(s)}
    return {f"search {done + 1}": _search(s, opens=bool(done) and _opening_contends(s))}


def _openings(s: Situation) -> Starts:
    if s.named("search") or s.leading == Transfer.access or s.scope.adds_own_links:
        return None
    return s.starts(s.strongest_access, [entry.run for entry in s.own()])


def _scout(s: Situation) -> Attacks:
    if s.scope.adds_own_links:
        return {"scout": _own_links(s)}
    share = 1 if s.scope.budget.edges == s.runner.judge.budget.edges else RUNG_SHARE
    return {"scout": _search(s, share, opens=_opening_contends(s))}


def rung(name: str, share: float, afresh: bool, starts: list[Injection]) -> Stage:
    """One search under a smaller budget. Unless `afresh`, it only goes on from the starts."""

    def attacks(s: Situation) -> Attacks:
        if s.scope.adds_own_links:
            return {name: _own_links(s, share)}
        return {name: _search(s, share, opens=afresh and _opening_contends(s), screens=afresh)}

    return Stage(
        LEADING, attacks, start=lambda s: (None if afresh else starts[0]) if s.scope.adds_own_links else starts
    )


OPENINGS = (
    Stage(WhiteBox.access, _coverage, lambda s: s.follows_gradients),
    Stage(WhiteBox.access, _baselines, lambda s: s.follows_gradients),
    Stage(WhiteBox.access, _better_manners, lambda s: s.asked.adapts or not s.is_won),
    Stage(WhiteBox.access, _direct, _suits_direct),
    Stage(
        WhiteBox.access,
        _refining("coverage"),
        lambda s: s.asked.adapts and s.manners,
        lambda s: s.starts(WhiteBox.access, s.named(""))[0],
    ),
    Stage(WhiteBox.access, _stock("afgsm"), _has_an_edge_for_every_target),
    Stage(
        WhiteBox.access,
        _refining("afgsm"),
        lambda s: s.named("afgsm"),
        lambda s: s.runner.pool.as_made(s.named("afgsm")[0]),
    ),
    Stage(Transfer.access, _short_transfer, lambda s: not _only_transfer(s)),
    Stage(Transfer.access, _coverage, _only_transfer),
    Stage(Transfer.access, _baselines, _only_transfer),
    Stage(Transfer.access, _families, lambda s: s.asked.adapts and _only_transfer(s)),
    Stage(
        Transfer.access,
        _blind_manners,
        lambda s: s.asked.adapts and _only_transfer(s),
        lambda s: s.runner.pool.as_made(s.named("coverage", Transfer.access)[0]),
    ),
    Stage(Query.access, _stock("query"), start=lambda s: s.starts(Query.access)),
    Stage(WHITE_BOX_QUERIES, _stock("query"), _doubts_gradients, lambda s: s.starts(WhiteBox.access)),
)
"""Run in order, for each subject."""

RESTART = Stage(LEADING, _restart, start=_openings)
"""Run as often as the effort says. No restart knows of another."""

OWN_LINKS = Stage(
    Transfer.access,
    lambda s: {"own-links": CONTROLLED_ATTACKS["own-links"]},
    lambda s: s.leading != Transfer.access,
)
"""Run where the threat has controlled nodes, before restarts that add their edges."""

SCOUT = Stage(LEADING, _scout)
"""Run under each narrower threat, and in each role of a typed one. One that contends then gets the whole suite."""
