"""The arguments of a user's function."""

import inspect
from annotationlib import Format
from collections.abc import Callable


def signature_of(function: Callable[..., object]) -> inspect.Signature:
    """Its annotations may use names that are imported only for a type checker."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF)
