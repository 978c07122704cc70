"""Vendors' quirks, as data: what each refusal looks like, what avoids it, and who is known for it.

The patterns are matched against a server's own account of an error. They can be generous, because
an adjustment is tried only if it changes the refused request, and is dropped if it does not help.
A source such as `owner/name#1` is an issue on GitHub.
"""

import re
from dataclasses import dataclass
from functools import lru_cache

from agents.providers.contract import Quirk
from agents.providers.errors import Failure
from config.network import host_of
from config.settings.models import ProviderSettings


@dataclass(frozen=True)
class Adjustment:
    quirk: Quirk
    source: str
    refusal: str = ""
    """A pattern for the refusals that the quirk may avoid."""
    models: str = ""
    """A pattern for the models that start with the quirk on Chat Completions."""
    vendor: str = ""
    """All of this vendor's models start with it too."""


@dataclass(frozen=True)
class Explanation:
    """A refusal that no adjustment avoids, and for which the usual advice would mislead."""

    refusal: str
    kind: Failure | None
    """With None, the status and the wording decide as usual."""
    advice: str
    """Markdown, in which NAME stands for the provider's name."""
    source: str


VENDOR_HOSTS = {"api.deepseek.com": "deepseek", "openrouter.ai": "openrouter"}

_MISTRAL = r"(mi|magi|mini|code|dev)stral|(mi|pi|vo)xtral"
_UNKNOWN = (
    r"unsupported|unknown|unrecogni[sz]ed|unexpected|extra.(forbidden|input|field)|additional prop"
    r"|(not|n't) (currently |yet )?(support|permit|allow|accept|recogni[sz]e|implement|enabled)"
)
_MUST_ALTERNATE = r"roles? (must|should) alternate|alternat\w+ (between )?\W?user"


def _unknown(field: str) -> str:
    """Returns a pattern for a message that names the field and says that it is not taken."""
    return rf"^(?=.*({_UNKNOWN})).*({field})"


# With a number, the objection is to the limit's value. Under another name it might be ignored.
_LIMIT_NAME = r"^(?!.*\d{3}.* \| )" + _unknown(r"max_?(completion_|output_?|new_)?tokens")

ADJUSTMENTS = (
    # These are optional fields. Where several rows match, they are tried in this order.
    Adjustment(
        Quirk.NO_STREAM_OPTIONS,
        "FlowiseAI/Flowise#2866, microsoft/semantic-kernel#10510",
        r"stream_?options|include_usage",
    ),
    Adjustment(Quirk.NO_CACHE_KEY, "sipeed/picoclaw#1196", r"prompt_?cache_?key"),
    Adjustment(Quirk.NO_CACHE_CONTROL, "earendil-works/pi#7938", r"cache_control"),
    Adjustment(Quirk.NO_STORE, "fanenr/chatbot#21", _unknown(r"\bstore\b")),
    Adjustment(Quirk.NO_STRICT, "An optional field in OpenAI's SDK", _unknown(r"\bstrict\b")),
    Adjustment(
        Quirk.NO_INCLUDE,
        "An optional field in OpenAI's SDK",
        _unknown(r"['\"`.]include\b|\binclude(['\"`:\[]| is| \|)|reasoning\.encrypted_content"),
    ),
    Adjustment(
        Quirk.NO_SUMMARY,
        "openai/openai-cookbook#2271, and the same option in Anthropic's and Google's SDKs",
        r"reasoning[ ._]summar|include_?thoughts|thinking\.(\w+\.)?display|"
        + _unknown(r"['\"`](summary|display)\b"),
    ),
    Adjustment(
        Quirk.NO_TOOL_CHOICE,
        "OpenRouter's 404, \"No endpoints found that support the provided 'tool_choice' value\"",
        r"tool_?choice|tool_?config|function_?calling_?config",
    ),
    Adjustment(
        Quirk.NO_STREAM,
        'OpenAI\'s 400, "Your organization must be verified to stream this model"',
        r"verified to stream|(not support|unsupported \w+)\W+stream(ing)?\b"
        r"|\bstream(ing)?\b[\w\s'\"`=]{0,25}(not (\w+ )?|un)supported",
    ),
    Adjustment(Quirk.NO_TEMPERATURE, "OpenAI's and Anthropic's SDKs", r"\btemperature\b"),
    Adjustment(Quirk.OTHER_LIMIT_NAME, "`max_completion_tokens` in OpenAI's SDK", _LIMIT_NAME),
    Adjustment(Quirk.NO_LIMIT, "An optional field in OpenAI's SDK", _LIMIT_NAME),
    Adjustment(
        Quirk.OLD_API_VERSION,
        "Anthropic's SDK before 2.0, whose headers other vendors' servers copied",
        r"anthropic.version|x-api-key\W* (header )?is (required|missing)|missing\W* x-api-key",
    ),
    # These concern reasoning.
    Adjustment(
        Quirk.WANTS_REASONING,
        "api-docs.deepseek.com/guides/thinking_mode, MoonshotAI/kimi-cli#2141",
        r"missing.{0,40}reasoning_content|reasoning_content.{0,60}(missing|required)"
        r"|(reasoning_content|\.thinking).{0,60}must be passed",
        models=r"^deepseek-(flash|pro|v[4-9]|reasoner)",
        vendor="deepseek",
    ),
    Adjustment(
        Quirk.NO_REASONING,
        "janhq/jan#8136, Kilo-Org/kilocode#10375",
        _unknown(r"reasoning_(content|details)"),
    ),
    Adjustment(
        Quirk.THINKING_SWITCH, "api-docs.deepseek.com/guides/thinking_mode", vendor="deepseek"
    ),
    Adjustment(
        Quirk.SIGNED_CALLS,
        "Google's guide to thought signatures",
        r"missing a thought_signature",
        models=r"^(models/)?gemini-",
    ),
    # These concern the form and order of messages.
    Adjustment(
        Quirk.SHORT_CALL_IDS,
        "anomalyco/opencode#1680, ml-explore/mlx-lm#1375",
        r"(call.?ids?|tool_(use|calls\W+\d+\W*)\.id)\b.{0,100}"
        r"(length|too long|pattern|alphanumeric|letters|characters)",
        models=_MISTRAL,
    ),
    Adjustment(
        Quirk.NO_CALL_IDS,
        "Vertex AI's 400, 'Unknown name \"id\" at contents[1].parts[0].function_call'",
        r"unknown name \W+id\W+ at .{0,60}function_(call|response)",
    ),
    Adjustment(
        Quirk.ONE_CALL_PER_MESSAGE,
        "The chat template of Llama 3.1",
        r"single tool.calls? at once|only (supports )?one tool.call|"
        + _unknown(r"(parallel|multiple).(tool|function).call"),
    ),
    Adjustment(
        Quirk.JOINED_USER_MESSAGES,
        "OpenSecretCloud/opensecret#120",
        rf"{_MUST_ALTERNATE}|(successive|consecutive) \W?user|'user' after role 'user'",
        models=rf"{_MISTRAL}|gemma|deepseek-reasoner",
    ),
    Adjustment(
        Quirk.ANSWER_AFTER_RESULTS,
        "Mistral's 400, \"Unexpected role 'user' after role 'tool'\", anomalyco/opencode#5034",
        rf"{_MUST_ALTERNATE}|\buser\b.{{0,30}}(after|follow).{{0,20}}\btool\b",
        models=_MISTRAL,
    ),
    Adjustment(
        Quirk.NO_SYSTEM_PROMPT,
        "tailcallhq/forgecode#1177, predibase/lorax#215, anomalyco/opencode#5034",
        rf"{_MUST_ALTERNATE}|only user\b.{{0,30}}roles|messages\W+0\W+(\w+\.)?role\b|"
        r"(invalid|incorrect) role|"
        + _unknown(
            r"(system|developer)\W?[ _]?(role|message|prompt|instruction)"
            r"|['\"`](system|instructions)['\"`]|\b(system|instructions):|role\W+system"
        ),
    ),
    Adjustment(
        Quirk.NO_NULL_CONTENT,
        "lmstudio-ai/lmstudio-bug-tracker#261, mistralai/mistral-common#324",
        r"\bcontent\b.{0,80}(string|null|\bnone\b|required|missing)"
        r"|(null|nil|missing|invalid).{0,30}\bcontent\b",
    ),
    Adjustment(
        Quirk.CONTENT_LISTS,
        "The two forms of content in OpenAI's SDK, of which a server may take one",
        r"\bcontent\b.{0,40}(should|must|expected)( be)? (an? )?(valid )?(list|array|sequence)",
    ),
    Adjustment(
        Quirk.PLAIN_SCHEMAS,
        "CherryHQ/cherry-studio#20939, anomalyco/opencode#43371, openclaw/openclaw#29416",
        r"(json|tool|input|invalid|function).schema|schema conversion|unsupported.keyword"
        r"|(parse|compile|build) grammar|function_?declarations|function\.parameters"
        r"|\$(ref|defs|schema)\b|\b(any|one|all)_?of\b|additionalProperties",
    ),
)

EXPLANATIONS = (
    Explanation(
        r"anthropic-workspace-id",
        Failure.BAD_REQUEST,
        "The owner should set `anthropic-workspace-id` under `[providers.NAME.headers]`.",
        "cloudflare/cloudflare-os#402",
    ),
    Explanation(
        r"^(?!.*(authorization|authentication|api.?key))"
        r"(?=.*\bheaders?\b).*(missing|required|must (include|be)|requires)",
        None,
        "The owner can add the header under `[providers.NAME.headers]`.",
        "Any gateway that routes or bills by a header",
    ),
    Explanation(
        r"data policy|guardrail restrictions|settings/privacy",
        Failure.FORBIDDEN,
        "The owner should change the account's privacy settings, or use another model.",
        "OpenRouter's 404, and omnara-ai/omnara#501",
    ),
    Explanation(
        r"no (allowed|available) providers|providers have been ignored",
        Failure.FORBIDDEN,
        "The owner should allow more providers in the account's settings, or use another model.",
        "OpenRouter's 404",
    ),
    Explanation(
        r"organi[sz]ation must be verified",
        Failure.FORBIDDEN,
        "The owner should have the organisation verified, or use another model.",
        "openai/openai-cookbook#2271",
    ),
    Explanation(
        r"location is not supported|unsupported_country|not available in your (region|country)",
        Failure.FORBIDDEN,
        "The provider does not serve this machine's region, so the owner should use another.",
        "Gemini's 400, and OpenAI's 403",
    ),
    Explanation(
        r"model_decommissioned|model.{0,80}(been (decommissioned|deprecated|retired)"
        r"|is no longer (available|supported))",
        Failure.UNKNOWN_MODEL,
        "The provider has retired this model, so the owner should name a current one.",
        "Groq's 400, and OpenAI's and Gemini's 404",
    ),
    Explanation(
        r"quota.*limit: 0\b",
        Failure.QUOTA,
        "The key's plan does not include this model. The owner can upgrade it, or use another.",
        "Gemini's 429",
    ),
    Explanation(
        r"(Requests|Tokens\w*)PerDay|free-models-per-day",
        Failure.QUOTA,
        "The daily quota renews within a day. Until then use another model, or a larger plan.",
        "Gemini's and OpenRouter's 429",
    ),
)


def vendor_of(settings: ProviderSettings) -> str | None:
    """Returns the vendor behind a provider, going by its address or else its price list."""
    return VENDOR_HOSTS.get(host_of(settings.base_url or ""), settings.price_list)


def known_quirks(settings: ProviderSettings, model: str) -> frozenset[Quirk]:
    """Returns the quirks that a model on Chat Completions has before it has refused anything."""
    return _quirks_of(vendor_of(settings), model)


@lru_cache(100)
def _quirks_of(vendor: str | None, model: str) -> frozenset[Quirk]:
    return frozenset(
        row.quirk for row in ADJUSTMENTS if row.vendor == vendor != "" or _has(model, row.models)
    )


def quirks_against(wording: str) -> tuple[Quirk, ...]:
    """Returns the quirks that may avoid a refusal, in the order to try them."""
    return tuple(row.quirk for row in ADJUSTMENTS if _has(wording, row.refusal))


def explanation_of(wording: str) -> Explanation | None:
    return next((row for row in EXPLANATIONS if _has(wording, row.refusal)), None)


def _has(text: str, pattern: str) -> bool:
    # Patterns are compiled at their first use, and most are needed only after a refusal.
    return bool(pattern and re.search(pattern, text, re.IGNORECASE | re.DOTALL))
