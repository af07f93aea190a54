"""The sizes of the largest graph, which are checked before memory is spent on it."""

from gatecrash.core.errors import InputError

MAX_NODES = 100_000_000
MAX_FEATURE_VALUES = 1_000_000_000
MAX_FEATURES = 1_000_000
MAX_CLASSES = 1_000
MAX_FEATURELESS_NODES = 20_000
MAX_NODE_TYPES = 1_000
MAX_RELATIONS = 1_000


class TooLargeError(InputError):
    """Input past a limit, which may be sound otherwise."""


def require_at_most(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise TooLargeError(f"Too many {what}: {size:,}, and the limit is {limit:,}.")


def check_feature_shape(rows: int, width: int) -> None:
    require_at_most(int(width), MAX_FEATURES, "features")
    require_at_most(int(rows) * int(width), MAX_FEATURE_VALUES, f"feature values ({rows:,} rows of {width:,})")


def check_padded(rows: int, width: int, kind: str) -> None:
    """For the one table that holds every type's values."""
    require_at_most(width, MAX_FEATURES, "features")
    what = f"{kind} values once every type is padded to the widest ({rows:,} rows of {width:,})"
    require_at_most(rows * width, MAX_FEATURE_VALUES, what)
