"""A price for people: in the terminal, as a page, and the injection as tables."""

from gatecrash.core.threat.injection import Injection
from gatecrash.report import charts, exports, plain_words, words
from gatecrash.report.brief import Brief, Section
from gatecrash.report.plain_words import cost_in_words, size_in_words
from gatecrash.report.tables import Sheet, Tile
from gatecrash.report.words import IN_DOUBT, count, percent
from gatecrash.results.price import Offer, Quote

PAGE_FILE, NODES_FILE, EDGES_FILE = VIEW_FILES = "price.html", "price-fake-nodes.csv", "price-fake-edges.csv"
MOST_ROWS = 10


def views(quote: Quote, injection: Injection | None) -> dict[str, bytes]:
    files, graph = {PAGE_FILE: brief(quote).html()}, quote.setting.graph
    if injection is not None:
        files[NODES_FILE] = exports.fake_nodes(injection, graph, quote.fake_prefix)
        files[EDGES_FILE] = exports.fake_edges(injection, graph, quote.fake_prefix, quote.partner_ids)
    return files


def brief(quote: Quote) -> Brief:
    setting, cheapest, clean = quote.setting, quote.cheapest, quote.curve[0].left
    measure = words.measure_in_words(setting, quote.of_class, setting.goal.to, quote.has_labels)
    shown, level = cheapest or quote.curve[-1], f"below {quote.below:.1%}"
    if cheapest is None:
        headline = f"No injection within the ceiling brought the {measure} {level}."
        lead = f"The lowest found is {shown.left:.1%} (clean: {clean:.1%})."
        lead += " A larger or cleverer attack may get there." * (not _is_immune(quote))
    elif not cheapest.size.edges and not cheapest.size.nodes:
        headline, lead = f"The {measure} is {level} without any attack.", f"It is {clean:.1%}, so the price is 0."
    else:
        headline = f"Bringing the {measure} {level} costs at most {cost_in_words(cheapest.cost)}."
        lead = f"It takes {size_in_words(cheapest.size)}, which leave {cheapest.left:.1%} (clean: {clean:.1%})."
    summary = {"Model": words.model_in_words(setting), "Checked": words.check_in_words(setting.model)}
    summary |= {"Columns": plain_words.columns_in_words(quote.columns)} if quote.columns else {}
    summary |= {"False alarms": plain_words.alarms_in_words(quote.alarms, setting)} if quote.alarms else {}
    summary |= plain_words.trust_in_words(quote.trust, measure) if quote.trust else {}
    sections = [
        Section(
            "curve",
            "Cost against harm",
            f"The {measure} under each injection that did more than every cheaper one. All were checked against the "
            "threat and scored by the model itself.",
            _offers(quote, measure),
            steps=charts.steps(
                measure,
                [(each.cost, each.left) for each in quote.curve],
                quote.below,
                cheapest.cost if cheapest else None,
            ),
        )
    ]
    if quote.columns:
        sections.append(
            Section(
                "columns", "The columns used", plain_words.COLUMNS_EXPLAINED, plain_words.columns_sheet(quote.columns)
            )
        )
    return Brief(
        title=f"The price of an attack on {setting.model.name} on {words.graph_name(setting.graph.name)}",
        setting=setting,
        doubts=quote.doubts,
        headline=headline,
        lead=[lead, _costs(quote)],
        tiles=_tiles(quote, shown, measure),
        summary=summary | {"Next step": _next_step(quote)},
        sections=sections,
        facts={
            "Graph": words.graph_in_words(setting.graph),
            "Ceiling": words.threat_in_words(setting.threat, setting.graph),
            "Search": f"{count(quote.attacks, 'attack')} on {count(len(setting.goal.targets), 'target')}",
        },
        notes=quote.notes,
        gate=_gate(quote),
        passed=quote.passed,
    )


def _costs(quote: Quote) -> str:
    node, edge, account = map(cost_in_words, quote.costs)
    units = [f"a fake node costs {node}"] * bool(quote.ceiling.nodes)
    units += [f"a controlled account costs {account}"] * bool(quote.ceiling.accounts)
    return f"Here {', '.join(units)} and an edge {edge}."


def _tiles(quote: Quote, shown: Offer, measure: str) -> list[Tile]:
    ceiling, size = quote.ceiling, shown.size
    if quote.cheapest is None:
        tiles = [Tile("Price", "Not reached", f"up to a cost of {cost_in_words(quote.costs.of(ceiling))}")]
    else:
        tiles = [Tile("Price", cost_in_words(shown.cost), "a cheaper attack may exist")]
    tiles += [Tile("Fake nodes", f"{size.nodes:,}", f"of {ceiling.nodes:,} allowed")] * bool(ceiling.nodes)
    tiles += [Tile("Controlled accounts", f"{size.accounts:,}", "that add an edge")] * bool(ceiling.accounts)
    tiles.append(Tile("Edges", f"{size.edges:,}", f"of {ceiling.edges:,} allowed"))
    clean = f"{quote.curve[0].left:.1%} without an attack"
    return [*tiles, Tile(words.capitalised(measure), percent(shown.left), clean, is_damage=True)][:4]


def _offers(quote: Quote, measure: str) -> Sheet:
    """Evenly thinned, but for the price."""
    places = {round(i * (len(quote.curve) - 1) / (MOST_ROWS - 1)) for i in range(MOST_ROWS)}
    offers = [each for place, each in enumerate(quote.curve) if place in places or each == quote.cheapest]
    has_accounts = bool(quote.ceiling.accounts)
    rows = [
        [
            cost_in_words(o.cost),
            f"{o.size.nodes:,}",
            *[f"{o.size.accounts:,}"] * has_accounts,
            f"{o.size.edges:,}",
            percent(o.left),
        ]
        for o in offers
    ]
    headers = ["Cost", "Fake nodes", *["Accounts"] * has_accounts, "Edges", words.capitalised(measure)]
    return Sheet(headers, rows, left=0, bold=offers.index(quote.cheapest) if quote.cheapest in offers else None)


def _is_immune(quote: Quote) -> bool:
    return quote.trust is not None and not quote.trust.leaks and not quote.ceiling.accounts


def _next_step(quote: Quote) -> str:
    if quote.doubts:
        return "Clear the doubts above, and price again."
    if quote.cheapest is None and _is_immune(quote):
        return "No number of fake nodes gets there. Price an attack through established accounts with --controlled."
    if quote.cheapest is None:
        return "Raise the ceiling with --nodes and --edges to find the price, or add real accounts with --controlled."
    if not quote.cheapest.size.edges:
        return "Choose a level under the clean figure."
    return "If an attacker gains more than this, see what each defence and policy does to the price: gatecrash harden."


def _gate(quote: Quote) -> str | None:
    if quote.min_cost is None:
        return None
    rule = (
        f"Gate {'passed' if quote.passed else 'failed'}: the attack must cost at least {cost_in_words(quote.min_cost)}"
    )
    if quote.doubts and (quote.cheapest is None or quote.cheapest.cost >= quote.min_cost):
        return f"{rule}, and {IN_DOUBT}."
    if quote.cheapest is None:
        return f"{rule}, and none within the ceiling reached the level."
    return f"{rule}, and the cheapest found costs {cost_in_words(quote.cheapest.cost)}."
