"""Users' text, made safe to show."""

import re

STEERING = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """With the characters that would steer a terminal or reorder a line written out."""
    return STEERING.sub(lambda match: ascii(match[0])[1:-1], text)
