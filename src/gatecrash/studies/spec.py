"""A study's TOML file, and the cells that it stands for."""

import difflib
import itertools
import math
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import torch
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from gatecrash.attacks import ATTACKS, QUERY_ATTACKS
from gatecrash.attacks.flip import FLIP_ATTACKS
from gatecrash.core.errors import InputError, first_line, require_choice
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.seeds import stream
from gatecrash.core.threat.domains.box import Box
from gatecrash.core.threat.threat import Budget, Threat
from gatecrash.data.named import NAMED
from gatecrash.defences.training import RECIPES
from gatecrash.models.training.fitting import Recipe
from gatecrash.models.zoo.builtin import Architecture

MOST_CELLS = 100_000
TASK_KEYS = {
    "audit": {"attacks", "budgets", "access", "judged_on", "poison", "retrainings", "surrogates", "true_labels"},
    "flip": {"attacks", "budgets", "access", "judged_on", "poison", "retrainings", "pairs"},
    "spectrum": {"surrogates", "rho"},
}
REQUIRED_KEYS = {"audit": "attacks", "flip": "attacks", "spectrum": "surrogates"}


class Spec(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class GraphSpec(Spec):
    source: str
    optional: bool = False
    normalise: bool = False
    components: int | None = Field(None, ge=1)
    scale_features: bool = False
    split_by_degree: bool = False
    grb: bool = False
    id: str | None = None
    label: str | None = None
    ignore: tuple[str, ...] = ()
    directed: bool = False
    allow_unknown_ids: bool = False
    keep_repeats: bool = False
    ends: str | tuple[str, ...] = ()


class ModelSpec(Spec):
    kind: str
    hidden: int = Architecture.hidden
    layers: int = Architecture.layers
    epochs: int = Recipe.epochs
    recipe: Literal["default", "kipf", "r-nia", "r-nia-no-decay"] = "default"
    adversarial: bool = False
    inductive: bool = False

    @model_validator(mode="before")
    @classmethod
    def _with_the_recipes_epochs(cls, keys: Any) -> Any:
        recipe = RECIPES.get(str(keys.get("recipe"))) if isinstance(keys, dict) else None
        return keys if recipe is None else {"epochs": recipe.epochs} | keys


class AttackSpec(Spec):
    """Any further keys are the attack's own settings."""

    model_config = ConfigDict(extra="allow")
    attack: str
    name: str | None = None

    def build(self, task: str) -> Any:
        known: Mapping[str, Any] = FLIP_ATTACKS if task == "flip" else ATTACKS | QUERY_ATTACKS
        require_choice("attack", self.attack, known)
        types: dict[str, Any] = {
            field.name: field.type for field in fields(known[self.attack]) if field.name != "policy"
        }
        settings = {}
        for key, value in (self.model_extra or {}).items():
            if key not in types:
                raise InputError(_unknown_key(key, f"the attack {self.attack}", [*types, *type(self).model_fields]))
            try:
                settings[key] = TypeAdapter(types[key]).validate_python(value)
            except ValidationError as error:
                raise InputError(f"{key} of the attack {self.attack}: {error.errors()[0]['msg']}.") from error
        return replace(known[self.attack], **settings)


class BudgetSpec(Spec):
    nodes: int | None = None
    edges: int | None = None
    max_degree: int | None = None
    features: str = "realistic"
    directed: bool = False
    link_targets: bool = True
    stealth: bool = False
    feature_range: tuple[FiniteFloat, FiniteFloat] | None = None

    def build(self) -> Threat:
        return Threat(**self.model_dump(exclude={"feature_range"}))

    def within_range(self, budget: Budget, graph: Graph) -> Budget:
        """With `feature_range` in place of the real features' range, which a `Threat` can only narrow."""
        if self.feature_range is None:
            return budget
        lowest, highest = self.feature_range
        if self.features != "box" or graph.has_schema or lowest >= highest:
            raise InputError("`feature_range` is [lowest, highest], for `box` features on a graph without types.")
        ones = torch.ones_like(budget.domain.lower)
        return replace(budget, domain=Box(lowest * ones, highest * ones))


def _or_just(key: str) -> BeforeValidator:
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value)


AnyModel = Annotated[ModelSpec, _or_just("kind")]


class Cell(Spec):
    """One experiment. `judged_on` is None when the attacked model is also the one that is scored."""

    task: str
    graph: GraphSpec
    model: ModelSpec
    surrogate: ModelSpec | None
    attack: AttackSpec | None
    budget: BudgetSpec
    access: str | None
    judged_on: ModelSpec | None
    poison: bool
    true_labels: bool
    rho: float | None
    seed: int
    pairs: int | None
    retrainings: int = 1

    @property
    def attack_name(self) -> str:
        return self.attack.attack if self.attack else ""

    @property
    def retraining_seeds(self) -> list[int]:
        """The victim's own seed, and then some that no other cell's seed is likely to be."""
        return [self.seed, *stream(self.seed, "retrainings").integers(2**31, size=self.retrainings - 1).tolist()]

    def build_attack(self) -> Any:
        return self.attack and self.attack.build(self.task)


class Grid(Spec):
    name: str = "study"
    task: Literal["audit", "flip", "spectrum"] = "audit"
    graphs: list[Annotated[GraphSpec, _or_just("source")]] = Field(min_length=1)
    models: list[AnyModel] = Field([ModelSpec(kind="gcn")], min_length=1)
    attacks: list[Annotated[AttackSpec, _or_just("attack")]] = []
    surrogates: list[AnyModel] = []
    budgets: list[BudgetSpec] = Field([BudgetSpec()], min_length=1)
    access: list[str] = []
    judged_on: list[AnyModel] = []
    poison: list[bool] = Field([False], min_length=1)
    retrainings: int = Field(1, ge=1)
    true_labels: list[bool] = Field([False], min_length=1)
    rho: list[Annotated[float, Field(ge=0, allow_inf_nan=False)]] = Field([0.0], min_length=1)
    seeds: list[Annotated[int, Field(ge=0)]] = Field([0, 1, 2], min_length=1)
    pairs: int | None = Field(None, ge=1)

    def cells(self) -> Iterator[Cell]:
        """In an order that lets neighbours share a graph and a trained model."""
        given = self.model_dump(exclude_defaults=True).keys()
        if foreign := sorted(given & set.union(*TASK_KEYS.values()) - TASK_KEYS[self.task]):
            raise InputError(f"The key `{foreign[0]}` does not belong to the task {self.task}.")
        if REQUIRED_KEYS[self.task] not in given:
            raise InputError(f"The grid {self.name} needs one or more `{REQUIRED_KEYS[self.task]}`.")
        if self.retrainings > 1 and True not in self.poison:
            raise InputError(f"The grid {self.name} has `retrainings`, which count only with `poison = [true]`.")
        axes: dict[str, list[Any]] = {
            "graph": self.graphs,
            "model": self.models,
            "seed": list(dict.fromkeys(self.seeds)),
            "budget": self.budgets,
            "surrogate": [*self.surrogates] or [None],
            "attack": [*self.attacks] or [None],
            "access": [*self.access] or [None],
            "judged_on": [*self.judged_on] or [None],
            "poison": self.poison,
            "true_labels": self.true_labels,
            "rho": [*self.rho] if self.task == "spectrum" else [None],
        }
        if math.prod(map(len, axes.values())) > MOST_CELLS:
            raise InputError(f"The grid {self.name} has more than the limit of {MOST_CELLS:,} cells.")
        for values in itertools.product(*axes.values()):
            keys = dict(zip(axes, values, strict=True))
            yield Cell(task=self.task, pairs=self.pairs, retrainings=self.retrainings if keys["poison"] else 1, **keys)


class Study(Spec):
    grid: list[Grid] = Field(min_length=1)


TABLES: dict[str, type[Spec]] = {
    "grid": Grid,
    "graphs": GraphSpec,
    "models": ModelSpec,
    "judged_on": ModelSpec,
    "surrogates": ModelSpec,
    "budgets": BudgetSpec,
}


def read_study(path: Path) -> Study:
    """A file holds one grid's keys, or several `[[grid]]` tables. Graphs' paths start from the file's folder."""
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        why = error.strerror if isinstance(error, OSError) else first_line(error)
        raise InputError(f"Cannot read {path}: {why}.") from error
    try:
        study = Study.model_validate(content if "grid" in content else {"grid": [content]})
    except ValidationError as error:
        raise InputError(f"{path}: {_in_words(error)}") from error
    names = [grid.name for grid in study.grid]
    if len(set(names)) < len(names):
        raise InputError(f"{path}: each grid needs a `name` of its own.")

    def placed(graph: GraphSpec) -> GraphSpec:
        beside = path.parent / graph.source
        if graph.source.lower() in NAMED or (graph.optional and not beside.exists()):
            return graph
        return graph.model_copy(update={"source": str(beside.absolute() if graph.optional else beside)})

    return Study(grid=[grid.model_copy(update={"graphs": list(map(placed, grid.graphs))}) for grid in study.grid])


def _in_words(error: ValidationError) -> str:
    # A misspelt key also shows as a missing one. The misspelling is the cause.
    fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    *parents, key = (part for part in fault["loc"] if isinstance(part, str))
    if fault["type"] != "extra_forbidden":
        return f"{key}: {fault['msg']}."
    owner = TABLES.get(parents[-1] if parents else "", Study)
    return _unknown_key(key, parents[-1] if parents else "a file of grids", list(owner.model_fields))


def _unknown_key(key: str, where: str, known: list[str]) -> str:
    close = difflib.get_close_matches(key, known, 1)
    hint = f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(known)}."
    return f"Unknown key {key!r} in {where}. {hint}"
