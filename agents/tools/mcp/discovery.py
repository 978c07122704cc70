"""Finds where people sign in to a server, and registers a client there, with the SDK's steps."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import aiohttp
import httpx2
from mcp.client.oauth import (
    AuthorizationServerMetadata,
    Discovery,
    OAuthError,
    OAuthSteps,
    PreRegistrationRequiredError,
    ServerSettings,
    StepContext,
)
from pydantic import SecretStr
from yarl import URL

from agents.accounts.kind import AccountError, PresetOAuth
from agents.accounts.oauth import configured_client, guarded_route
from agents.network.gate import Gate
from agents.oauth.client import OAuthClient, limited_body
from agents.providers.classify import one_line
from agents.tools.errors import ToolError
from config.settings.tools import McpServer

MAX_SECONDS = 45
IN_OUR_WORDS = {
    "resource_mismatch": "its metadata is that of another server",
    "issuer_not_listed": "it names no authorization server",
}
"""For these reasons the SDK's own message gives advice that is meant for programmers."""


async def sign_in_host(server: McpServer, gate: Gate) -> str:
    """Returns the host at which people sign in, and registers nothing. It raises `AccountError`."""
    with _plain_errors():
        async with asyncio.timeout(MAX_SECONDS):
            found = await OAuthSteps().discover(_context(server, gate))
    if server.oauth_client:
        address = gate.settings.oauth[server.oauth_client].endpoints(server.oauth_client)[0]
    elif found.authorization_server.registration_endpoint:
        address = _authorize_url(found.authorization_server, gate)
    else:
        raise _needs_own_client(found.authorization_server)
    return URL(address).host or ""


async def find_client(
    server: McpServer, gate: Gate, redirect: str, added_scopes: Sequence[str]
) -> OAuthClient:
    """Returns the client for one person's sign-in, or raises `AccountError`."""
    steps, context = OAuthSteps(), _context(server, gate, redirect, added_scopes)
    with _plain_errors():
        async with asyncio.timeout(MAX_SECONDS):
            found = await steps.discover(context)
            scopes = await steps.select_scopes(context, found)
            if server.oauth_client:
                client = configured_client(PresetOAuth(server.oauth_client, scopes), gate.settings)
            else:
                client = await _registered(context, found, scopes, gate)
    metadata = found.authorization_server
    learnt: dict[str, object] = {"resource": found.resource}
    # The owner's client keeps the owner's endpoints, which this metadata may not describe.
    if client.token_url == metadata.token_endpoint:
        learnt["issuer"] = metadata.issuer
        learnt["names_issuer"] = metadata.authorization_response_iss_parameter_supported
        if client.table:
            methods = metadata.token_endpoint_auth_methods_supported
            learnt["basic_auth"] = bool(methods) and "client_secret_post" not in methods
    return client.model_copy(update=learnt)


async def _registered(
    context: StepContext, found: Discovery, scopes: Sequence[str], gate: Gate
) -> OAuthClient:
    metadata = found.authorization_server
    authorize_url = _authorize_url(metadata, gate)
    try:
        client = await OAuthSteps().get_client(context, found, scopes)
    except PreRegistrationRequiredError:
        raise _needs_own_client(metadata) from None
    method = client.token_endpoint_auth_method
    secret = None if method == "none" else client.client_secret
    return OAuthClient(
        client_id=client.client_id,
        client_secret=SecretStr(secret) if secret else None,
        authorize_url=authorize_url,
        token_url=metadata.token_endpoint,
        scopes=tuple(scopes),
        # OpenID Connect gives a refresh token only after a prompt for consent.
        authorize_parameters={"prompt": "consent"} if "offline_access" in scopes else {},
        basic_auth=method in (None, "client_secret_basic"),  # It is RFC 7591's default.
    )


def _context(
    server: McpServer, gate: Gate, redirect: str | None = None, added_scopes: Sequence[str] = ()
) -> StepContext:
    return StepContext(
        server_url=server.url or "",
        settings=ServerSettings(
            scopes=server.scopes or None,
            redirect_uri=redirect,
            allow_fixed_redirect_uri=True,
            # This concerns the gateway's own address. A server's `url` is checked with the config.
            allow_insecure_http=True,
            skip_issuer_metadata_validation=bool(server.oauth_client),
        ),
        client_name="Tidegate",
        additional_scopes=added_scopes,
        http_client_factory=lambda: httpx2.AsyncClient(
            transport=_ThroughGate(gate), trust_env=False
        ),
    )


def _authorize_url(metadata: AuthorizationServerMetadata, gate: Gate) -> str:
    """Returns the address for the person's browser, if a sign-in there can be protected."""
    if not metadata.authorization_endpoint:
        raise AccountError("That service offers no sign-in through a browser.")
    if "S256" not in metadata.code_challenge_methods_supported:
        raise AccountError("That service does not say that it supports PKCE, which MCP requires.")
    gate.addresses.refuse_forbidden_literal(URL(metadata.authorization_endpoint), AccountError)
    return metadata.authorization_endpoint


def _needs_own_client(metadata: AuthorizationServerMetadata) -> AccountError:
    endpoints = one_line(f"{metadata.authorization_endpoint} and {metadata.token_endpoint}")
    return AccountError(
        "That service does not let Tidegate register itself. The owner must register a client "
        f"there, and name it in the server's `oauth_client`. Its endpoints are {endpoints}"
    )


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
        return
    except OAuthError as error:
        why = IN_OUR_WORDS.get(error.reason) or one_line(str(error))
    except TimeoutError:
        why = "it did not answer in time"
    except ValueError:  # Pydantic's message could quote a client's secret.
        why = "it sent an address or a client that cannot be used"
    raise AccountError(f"No sign-in to the server could be set up: {why.rstrip('.')}.")


class _ThroughGate(httpx2.AsyncBaseTransport):
    """Sends the SDK's requests under the gate's address rules, since a server chose their URLs."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url, body = URL(str(request.url), encoded=True), await request.aread()
        try:
            async with (
                guarded_route(self._gate, url) as (connector, proxy),
                aiohttp.request(
                    request.method,
                    url,
                    headers=request.headers.multi_items(),
                    data=body or None,
                    connector=connector,
                    proxy=proxy,
                    allow_redirects=False,
                    auto_decompress=False,
                ) as answer,
            ):
                # A stream of events may never end, and holds no metadata.
                is_events = answer.content_type == "text/event-stream"
                stream = httpx2.ByteStream(b"" if is_events else await limited_body(answer))
                return httpx2.Response(answer.status, headers=answer.raw_headers, stream=stream)
        except ToolError as refusal:
            raise AccountError(str(refusal)) from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise httpx2.TransportError(type(error).__name__) from None
