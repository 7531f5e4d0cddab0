"""Text that is safe to show in a terminal."""


def printable(text: str, *, keep: str = "") -> str:
    """A name in a folder or a manifest may hold escape codes, which a terminal would obey."""
    return "".join(letter if letter.isprintable() or letter in keep else "?" for letter in text)
