"""Small pieces of the text that people read."""


def counted(number: int, noun: str) -> str:
    """The number with its noun: `1 face`, `1,200 faces`."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def printable(text: str) -> str:
    """The text with `?` for each character that could steer a terminal or break a line."""
    return text if text.isprintable() else "".join(letter if letter.isprintable() else "?" for letter in text)
