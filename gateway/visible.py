"""Makes others' words safe for an owner to read, in a chat or a terminal."""


def visible(text: str) -> str:
    """Spell out the characters that could hide or reorder text, or drive a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
