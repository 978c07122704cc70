"""Shortens a text that is too long for a model or a chat."""


def clip(text: str, longest: int, remark: str = "") -> str:
    """Keep the head and the tail, and say how much is missing."""
    if len(text) <= longest:
        return text
    half = longest // 2
    gap = f"[... {len(text) - 2 * half} characters left out{remark} ...]"
    return f"{text[:half]}\n{gap}\n{text[-half:]}"
