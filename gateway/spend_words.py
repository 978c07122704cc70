"""Words for what was spent, in a chat or a terminal."""

from agents.spending.money import in_dollars
from sessions.ledger import Total


def cost_in_words(total: Total) -> str:
    """An unknown price is never shown as nothing."""
    if total.unpriced == total.calls:
        return "price unknown"
    remarks = [f"{total.unpriced} of unknown price"] if total.unpriced else []
    if total.estimated and total.cost:
        remarks.append(f"{total.estimated} estimated")
    if not remarks:
        return in_dollars(total.cost)
    if total.unpriced and not total.cost:
        return f"price unknown for {total.unpriced}, and the others free"
    return f"{in_dollars(total.cost)} ({', '.join(remarks)})"
