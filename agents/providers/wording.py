"""What the words of a server's error mean. Statuses alone differ too much between servers."""

import re

from agents.providers.contract import Quirk
from agents.providers.errors import Failure


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


# The bare word "billing" proves nothing: plain rate limits link to the billing page.
BILLING = _any_of(
    r"insufficient[ _](quota|credit|balance|funds)",
    r"credit[ _]balance|out of credits|more credits|can only afford|used all available credits",
    r"spend(ing)?[ _]limit|api usage limits|key limit exceeded|payment required",
    r"billing[ _](error|hard[ _]limit|not[ _]active|disabled)|requires billing",
    r"exceeded your current quota",
)
# Gemini words a limit per minute just like an empty account; the quota's name tells them apart.
MINUTE_QUOTA = _any_of(r"PerMinute")
LASTING_QUOTA = _any_of(r"PerDay", r"limit: 0\b")
RATE_LIMIT = _any_of(r"rate[ _]limit", r"too many requests", r"resource_exhausted")
BAD_KEY = _any_of(
    r"api[ _]key[ _](is |was |has (been )?)?(invalid|not valid|expired|revoked|disabled)",
    r"(invalid|incorrect|expired|revoked).api.key|key was reported as leaked",
)
OVERFLOW = _any_of(
    r"(prompt|input) is too long",
    r"context[ _](length|window|size)[ _](has been )?exceeded",
    r"exceeds?[ _](the )?(\w+ |model's ){0,2}context[ _](length|window|size|limit)",
    r"maximum (context|model|prompt) length",
    r"context length (is|of) only|maximum context length",
    r"input token count.{0,40}exceeds the maximum",
    r"input tokens exceed",
    r"reduce the length of the (messages|input|prompt)",
)
THINKING = _any_of(
    r"reasoning[ _.]?effort|budget_tokens|thinking_?(budget|level|config)",
    # As words of their own, since they also occur in the names of models.
    r"(?<![\w/:-])(think|thinking|reasoning|effort|output_config)(?![\w-])",
)
# About thinking that was replayed, which no other level would mend.
OLD_THINKING = _any_of(
    r"signature|encrypted[ _]content|reasoning_(content|details)|thinking`? block",
    r"redacted_thinking|item .{0,80}of type 'reasoning'|required 'reasoning' item",
    # The fields that are sent back from a signature.
    r"extra_content|unknown parameter: 'input\[\d+\]\.|invalid 'input\[\d+\]\.id'",
)
REASONING_MISSING = _any_of(
    r"missing.{0,40}reasoning_content|reasoning_content.{0,60}(missing|required|must be passed)"
)
ABOUT_A_MESSAGE = _any_of(r"messages[.\[]\d")
OUTPUT_LIMIT = _any_of(r"max_?(completion_|output_?|new_)?tokens")
TEMPERATURE = _any_of(r"\btemperature\b")
UNKNOWN_PARAMETER = _any_of(
    r"(unsupported|unknown|unrecogni[sz]ed|unexpected) (\w+ )?(param|argument|field|name|key)",
    r"not (supported|permitted|allowed)|is unsupported|extra.forbidden",
)
POLICY = _any_of(
    r"content[ _](filter|policy|management)|invalid_prompt|(was|been) flagged",
    r"requires moderation|usage polic|prohibited.content|content exists risk",
    r"bio_policy|policy_violation",
)
# An image that cannot be processed counts too: it stays in the history, and would fail every turn.
IMAGES = _any_of(
    r"image_url|(?<![\w/:-])(images?|vision|multi-?modal)(?![\w-])",
    r"invalid_image|image_parse_error|mmproj",
    r"content['\"`]? must be a string",  # it is a list only when it holds an image
)
NO_TOOLS = _any_of(
    r"support (tool|function)|requires --jinja|enable-auto-tool-choice",
    r"(tools?|function)( use| calling| calls)?\W? (is |are )?(not (supported|enabled)|unsupported)",
    r"(unsupported|unknown|unrecogni[sz]ed) (\w+ )?(parameter|argument|field)[\w ]*\W+tools\b",
)
UNKNOWN_MODEL = _any_of(
    r"model_not_found|(unknown|invalid|no such) model|not a valid model",
    r"model (\S+ )?(not found|(does )?not exist)",
)
# Not after a slash, since a wrong address may be quoted back as "/v1/models".
ABOUT_A_MODEL = _any_of(r"(?<![\w/.-])model", r"no endpoints found", r"DeploymentNotFound")

_COUNT = r"(\d[\d,]{2,9})"
STATED_LIMITS = {
    Failure.OVERFLOW: _any_of(
        rf"n_ctx {_COUNT}",
        rf"(context|model|prompt) (length|size|window) (is |of )?(only )?\(?{_COUNT}",
        rf"\d (tokens )?> {_COUNT}",
        rf"(tokens allowed \(|limit of ){_COUNT}",
        rf"{_COUNT} maximum context",
    ),
    Failure.OUTPUT_LIMIT: _any_of(
        rf"(at most|above|less than or equal to|<=|\d >|maximum( value)?( is| of)?) `?{_COUNT}",
        rf"(\[1, ?|between 1 and |\(inclusive\) to ){_COUNT}",
    ),
}


def kind_of(status: int, wording: str, wait: float | None) -> Failure:
    if status == 402:
        # With a time to come back, the credit is only held by calls still in flight.
        return Failure.BILLING if wait is None else Failure.RATE_LIMIT
    if status in (400, 403, 500) and POLICY.search(wording):
        return Failure.REFUSAL
    if status == 403 and not (BILLING.search(wording) or BAD_KEY.search(wording)):
        return Failure.FORBIDDEN
    if MINUTE_QUOTA.search(wording) and not LASTING_QUOTA.search(wording):
        return Failure.RATE_LIMIT
    if BILLING.search(wording):
        return Failure.BILLING
    if status == 401 or BAD_KEY.search(wording):
        return Failure.AUTH
    if status == 429 or RATE_LIMIT.search(wording):
        return Failure.RATE_LIMIT
    if status == 413 or OVERFLOW.search(wording):
        return Failure.OVERFLOW
    # OpenRouter refuses them with 404, and llama.cpp and Ollama with 500.
    about_images = status in (400, 404, 415, 422, 500, 501) and IMAGES.search(wording)
    if about_images and not UNKNOWN_MODEL.search(wording):
        return Failure.IMAGES
    is_invalid = status in (400, 422)
    if is_invalid and OLD_THINKING.search(wording):
        return Failure.SIGNATURE
    # Ahead of tools, since some models refuse only the two together.
    if is_invalid and THINKING.search(wording) and not ABOUT_A_MESSAGE.search(wording):
        return Failure.UNKNOWN_MODEL if UNKNOWN_MODEL.search(wording) else Failure.THINKING
    if NO_TOOLS.search(wording):
        return Failure.TOOLS
    if status == 404 or UNKNOWN_MODEL.search(wording):
        return Failure.UNKNOWN_MODEL
    if is_invalid and OUTPUT_LIMIT.search(wording):
        return Failure.OUTPUT_LIMIT
    if status in (408, 504, 524):
        return Failure.TIMEOUT
    return Failure.BAD_REQUEST if 400 <= status < 500 and status != 409 else Failure.UNAVAILABLE


def stated_limit(kind: Failure, wording: str) -> int | None:
    match = STATED_LIMITS[kind].search(wording) if kind in STATED_LIMITS else None
    if match is None:
        return None
    number = match[match.lastindex or 0]  # In every pattern it is the last group.
    return int(number.replace(",", "")) - ("(exclusive)" in wording)


def quirk_of(kind: Failure, message: str) -> Quirk | None:
    # With a figure it is about the value, and under another name the limit might be ignored.
    is_about_the_name = UNKNOWN_PARAMETER.search(message) and not re.search(_COUNT, message)
    if kind is Failure.OUTPUT_LIMIT and is_about_the_name:
        return Quirk.OTHER_LIMIT_NAME
    if kind is Failure.SIGNATURE and REASONING_MISSING.search(message):
        return Quirk.WANTS_REASONING
    if kind in (Failure.BAD_REQUEST, Failure.THINKING) and TEMPERATURE.search(message):
        return Quirk.NO_TEMPERATURE
    return None
