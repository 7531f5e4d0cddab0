"""A number with its noun, as in "1 film" and "2,000 films"."""


def counted(count: int, noun: str, plural: str = "") -> str:
    """Give the `plural` if it is not the noun with an s."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {plural or noun + 's'}"
