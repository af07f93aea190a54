"""A comparison of defences in sentences and tables, for the terminal and the page alike."""

from gatecrash.report import plain_words, words
from gatecrash.report.plain_words import cost_in_words
from gatecrash.report.tables import Sheet
from gatecrash.report.words import NOT_MEASURED, count, percent
from gatecrash.results.hardening import MODEL_FILE, OWN, PRUNED, TRUSTED_FILE, Candidate, Defences, grouped_by_candidate

FEW_VALIDATION_NODES = 200


def measure(found: Defences) -> str:
    return _overall(found) if found.of_class is None else f"recall of {words.class_in_words(found, found.of_class)}"


def findings(found: Defences) -> list[str]:
    """What was chosen, what that gains, and how it stands to ignoring the graph."""
    chosen, today, blind = found[found.chosen], found.incumbent, found.best_without_graph
    if chosen.ignores_graph:
        sentences = [
            f"Ignoring the graph is best: {chosen.name} keeps its {measure(found)} of {chosen.test.clean:.1%}."
        ]
    else:
        sentences = [f"The best choice is {chosen.name}, whose {measure(found)} under attack is {_outcome(chosen)}."]
    if chosen is not today:
        sentences.append(f"That of {today.name} is {_outcome(today)}.")
    if blind is None or chosen.ignores_graph:
        return sentences
    comparison = f"{blind.name}, which no fake node can move, has {blind.test.clean:.1%}"
    if blind.validation.clean > (chosen.validation.robust or 0):
        return [
            *sentences,
            f"Under this attack, ignoring the graph is best on the validation nodes, but costs {_cost(found, blind)} "
            f"there, which is more than was allowed. On the test nodes {comparison}.",
        ]
    verdict = "is no worse on the test nodes" if blind.test.clean >= (chosen.test.robust or 0) else "is worse"
    return [*sentences, f"Under this attack, ignoring the graph {verdict}: {comparison}."]


def meaning(found: Defences) -> dict[str, str]:
    """What the choice asks of the service and of honest nodes, and what is proven."""
    chosen, today, trusted = found[found.chosen], found.incumbent, found.best_trusted
    rows = {"Policy": f"{words.capitalised(policy(chosen))}."} if chosen.policy else {}
    honest = f"Clean {_overall(found)} goes from {today.test.overall:.1%} to {chosen.test.overall:.1%}."
    if (before := today.test.alarms) and (after := chosen.test.alarms):
        honest += (
            f" False positives go from {before.false_positives:.1%} to {after.false_positives:.1%}, and precision "
            f"from {percent(before.precision)} to {percent(after.precision)}."
        )
    rows |= {} if chosen is today else {"Honest nodes": honest}
    if found.below is not None:
        beside = "" if chosen is today else f" Against {today.name}: {_price_in_words(today)}."
        rows["Price"] = f"To bring the {_priced(found)} below {found.below:.1%}: {_price_in_words(chosen)}.{beside}"
    if trusted is not None and (trust := trusted.test.trust) is not None:
        said = plain_words.trust_in_words(trust, _priced(found))
        turned_down = ""
        if not trusted.eligible:
            turned_down = f" It was not chosen, since on the validation nodes it costs {_cost(found, trusted)}."
        rows["Proven"] = (
            f"{trusted.name} keeps {trusted.test.clean:.1%} against any number of fake nodes, since only "
            f"{trust.established} send messages.{turned_down} It is saved as {TRUSTED_FILE}."
        )
        rows["Its limit"] = said["Its limit"]
    return rows


def policy(candidate: Candidate) -> str:
    if (rule := candidate.policy) is None:
        return ""
    if rule.cap is None:
        values = ", ".join(
            f"{words.column_in_words(name)} at {words.value_in_words(value)}" for name, value in rule.fixed
        )
        return f"every new node has {values} (audit with --fix)"
    if rule.kind == "link-cap":
        return f"a new node has at most {count(rule.cap, 'link')} (audit with --max-degree {rule.cap})"
    return f"a node takes at most {count(rule.cap, 'link')} from new ones (audit with --max-received {rule.cap})"


def rule(found: Defences) -> str:
    threat = found.validation.threat
    doubt = " So few nodes leave the choice uncertain." * (found.validation.targets < FEW_VALIDATION_NODES)
    balanced = "" if found.rare_class is None else " Balanced accuracy is the mean of the classes' recalls."
    alarms = f", and whose false positives are at most as far above those of {found.incumbent.name}"
    return (
        f"The choice has the highest {measure(found)} under attack among the candidates whose clean {_overall(found)} "
        f"is at most {_points(found.max_clean_drop)} below that of {found.reference}"
        f"{alarms * (found.incumbent.validation.alarms is not None)}. It was made on "
        f"{count(found.validation.targets, 'validation node')}, under a threat scaled to "
        f"{count(threat.nodes, 'fake node')} and {count(threat.edges, 'edge')}.{doubt}{balanced}"
    )


def usage(found: Defences) -> str:
    chosen = found[found.chosen]
    has_threshold = found.threshold is not None and found.chosen.partition("+")[0] == OWN
    after = f" Its figures hold at a threshold of {found.threshold}." * has_threshold
    after += f" Your service must see to it that {policy(chosen)}." * (chosen.policy is not None)
    if chosen.is_builtin:
        return f"Use {MODEL_FILE} with --model, or read it with gatecrash.load_model.{after}"
    if chosen.test.trust is not None:
        return f"{MODEL_FILE} holds your model's weights and the rule. Use it with --weights.{after}"
    wrap = ", from a factory that returns gatecrash.Pruned(model)" if found.chosen.startswith(OWN + PRUNED) else ""
    return f"{MODEL_FILE} holds your model's state dict. Use it with --weights{wrap}.{after}"


def notes(found: Defences) -> list[str]:
    policies = [f"{each.name}: {policy(each)}." for each in found.candidates if each.policy]
    leaks = {each.name: each.test.trust.leaks for each in found.candidates if each.test.trust}
    said = {each.name: each.test.notes for each in found.candidates}
    return [*policies, *found.notes, *grouped_by_candidate(leaks), *grouped_by_candidate(said)]


def results(found: Defences) -> Sheet:
    """On the test nodes."""
    tests = [candidate.test for candidate in found.ranked]
    columns = {
        "Candidate": [candidate.name for candidate in found.ranked],
        "Clean": [percent(test.clean) for test in tests],
        "Attacked": [percent(test.robust) for test in tests],
    }
    if found.of_class is None and all(test.rare_recall for test in tests):
        columns["Rare recall"] = [" → ".join(map(percent, test.rare_recall or ())) for test in tests]
    if found.below is not None:
        columns["Price"] = [price(candidate) for candidate in found.ranked]
    if any(test.alarms for test in tests):
        columns["False positives"] = [percent(test.alarms.false_positives if test.alarms else None) for test in tests]
        columns["Precision"] = [percent(test.alarms.precision if test.alarms else None) for test in tests]
    return Sheet(list(columns), list(map(list, zip(*columns.values(), strict=True))), bold=_place(found))


def choice(found: Defences) -> Sheet:
    """On the validation nodes, with what each candidate takes to run."""
    rows = [
        [
            each.name,
            "chosen" if each.name == found.chosen else "less robust" if each.eligible else "costs too much",
            *[percent(each.validation.overall)] * (found.of_class is not None),
            percent(each.validation.clean),
            percent(each.validation.robust),
            f"{each.training_seconds:,.1f} s" if each.training_seconds else NOT_MEASURED,
            f"{1000 * each.inference_seconds:,.1f} ms",
        ]
        for each in found.ranked
    ]
    overall = [words.capitalised(_overall(found))] * (found.of_class is not None)
    return Sheet(
        ["Candidate", "Standing", *overall, "Clean", "Attacked", "Training", "Inference"], rows, 2, _place(found)
    )


def price(candidate: Candidate) -> str:
    if (offer := candidate.test.price) is not None:
        return cost_in_words(offer.cost)
    return "immune" if candidate.test.proven else "not reached"


def price_explained(found: Defences) -> str:
    if found.below is None or found.costs is None:
        return ""
    return (
        f"A price is that of the cheapest injection found that brings the {_priced(found)} below {found.below:.1%}, "
        f"where a fake node costs {cost_in_words(found.costs.node)} and an edge {cost_in_words(found.costs.edge)}."
    )


def _price_in_words(candidate: Candidate) -> str:
    if (offer := candidate.test.price) is None:
        return "no number of fake nodes will do" if candidate.test.proven else "out of reach within this threat"
    return plain_words.size_in_words(offer.size) if offer.size.edges else "it is lower without any attack"


def _place(found: Defences) -> int:
    return found.ranked.index(found[found.chosen])


def _overall(found: Defences) -> str:
    return "accuracy" if found.rare_class is None else "balanced accuracy"


def _priced(found: Defences) -> str:
    return words.measure_in_words(found, found.priced_class, found.to, True)


def _cost(found: Defences, candidate: Candidate) -> str:
    """What keeps it from being chosen."""
    drop = found[found.reference].validation.overall - candidate.validation.overall
    rise = candidate.validation.false_positives - found.incumbent.validation.false_positives
    return f"{_points(drop)} of clean {_overall(found)}" if drop >= rise else f"{_points(rise)} more false positives"


def _outcome(candidate: Candidate) -> str:
    if candidate.test.proven:
        return f"proven to stay {candidate.test.clean:.1%}"
    return f"at most {percent(candidate.test.robust)} (clean: {candidate.test.clean:.1%})"


def _points(share: float) -> str:
    points = round(100 * share, 1)
    return f"{points:g} point{'' if points == 1 else 's'}"
