"""Visibility is any label; three of them have a meaning of their own."""

PUBLIC = "public"
CONFIDENTIAL = "confidential"
CHANNEL_MEMBERS = "channel-members"
"""Stands in for `public` in a private channel."""


def clean_visibility(value: str) -> str:
    return value.strip().casefold()


def narrower(first: str, second: str) -> str:
    """Two different non-public labels have no order, so only `confidential` is sure to be within both."""
    if first in (second, PUBLIC):
        return second
    return first if second == PUBLIC else CONFIDENTIAL
