"""Relations as files give them, and as models are given them: tidy, and each with its reverse."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from gatecrash.core.arrays import distinct
from gatecrash.core.errors import InputError
from gatecrash.data.edges import DIRECTED, REPEATS_KEPT, Edges, tidy, with_repeats
from gatecrash.data.reading import Options
from gatecrash.data.wording import listing, quote

Key = tuple[str, str, str]
"""The source's type, the relation's name and the target's type."""

REVERSE = "rev_"
UNNAMED = "to"


def tidy_relations(
    given: Mapping[Key, Edges], sizes: Mapping[str, int], options: Options, notes: list[str]
) -> dict[Key, Edges]:
    """Each end is numbered within its type. The reverses come last, as PyG's `ToUndirected` puts them."""
    notes += [REPEATS_KEPT] * options.keep_repeats + [DIRECTED] * options.directed

    def tidied(key: Key, edges: Edges, directed: bool) -> Edges:
        # An edge from user 7 to item 7 is no self-loop.
        shift, remarks = 0 if key[0] == key[2] else sizes[key[0]], list[str]()
        apart = replace(edges, target=edges.target + shift)
        edges = (with_repeats if options.keep_repeats else tidy)(apart, shift + sizes[key[2]], directed, remarks)
        said = (remark for remark in remarks if remark not in (DIRECTED, REPEATS_KEPT))
        notes.extend(f"{remark[:-1]} ({quote(title(key, given))})." for remark in said)
        return replace(edges, target=edges.target - shift)

    kept = {key: tidied(key, edges, directed=True) for key, edges in given.items()}
    if options.directed:
        return kept
    mirrored, reverses = _mirrored(kept, max(sizes.values())), {}
    for key in [key for key in kept if key not in mirrored]:
        if key[0] == key[2]:
            kept[key] = tidied(key, kept[key], directed=False)
        else:
            reverses[_reverse(key)] = replace(kept[key], source=kept[key].target, target=kept[key].source)
    if reverses:
        notes.append(f"Added {listing(dict.fromkeys(key[1] for key in reverses))} to make all edges go both ways.")
    return kept | reverses


def title(key: Key, among: Collection[Key]) -> str:
    """Its own name or, if another relation has that too, `source:name:target`."""
    return key[1] if sum(other[1] == key[1] for other in among) == 1 else ":".join(key)


def _reverse(key: Key) -> Key:
    return key[2], REVERSE + key[1], key[0]


def _mirrored(relations: Mapping[Key, Edges], most_nodes: int) -> set[Key]:
    """The relations whose reverse is there already, by its name or under another."""

    def is_mirror(key: Key, other: Key) -> bool:
        one, back = relations[key], relations[other]
        return (
            key[::2] == other[::-2]
            and (one.source.max(initial=0), one.target.max(initial=0))
            == (back.target.max(initial=0), back.source.max(initial=0))
            and np.array_equal(
                distinct(one.source * most_nodes + one.target), distinct(back.target * most_nodes + back.source)
            )
        )

    found: set[Key] = set()
    for key in (key for key in relations if _reverse(key) in relations):
        if not is_mirror(key, _reverse(key)):
            raise InputError(
                f"{quote(_reverse(key)[1])} does not hold just the edges of {quote(key[1])} backwards. Remove it, "
                "rename it, or pass --directed to keep both as they are."
            )
        found |= {key, _reverse(key)}
    for key in relations:
        others = (other for other in relations if key not in found and other not in found and other != key)
        if twin := next((other for other in others if is_mirror(key, other)), None):
            found |= {key, twin}
    return found
