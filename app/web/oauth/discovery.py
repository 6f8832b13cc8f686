"""The documents from which a client learns how to sign in (RFC 9728 and RFC 8414)."""

from urllib.parse import urlsplit

RESOURCE_PATH = "/mcp/account"
# Nothing is served without the path, or a client of the open /mcp could take it for its own.
RESOURCE_METADATA_PATH = f"/.well-known/oauth-protected-resource{RESOURCE_PATH}"
SERVER_METADATA_PATH = "/.well-known/oauth-authorization-server"
# The only scope. A client gets it whatever it asks for, and the token's reply says so.
SCOPE = "trade"
GRANT_TYPES = ["authorization_code", "refresh_token"]

# Claude and ChatGPT use a metadata document only if "none" is here. Some clients take the first, secret or not.
_AUTH_METHODS = ["client_secret_post", "client_secret_basic", "none"]


def resource_metadata(base_url: str) -> dict[str, object]:
    return {
        "resource": base_url + RESOURCE_PATH,
        "authorization_servers": [base_url],
        "scopes_supported": [SCOPE],
        "bearer_methods_supported": ["header"],
        "resource_name": "Skill League",
        "resource_documentation": f"{base_url}/llms.txt",
        "resource_policy_uri": f"{base_url}/privacy",
    }


def server_metadata(base_url: str) -> dict[str, object]:
    return {
        "issuer": base_url,
        "authorization_endpoint": f"{base_url}/authorize",
        "token_endpoint": f"{base_url}/token",
        "registration_endpoint": f"{base_url}/register",
        "revocation_endpoint": f"{base_url}/revoke",
        "scopes_supported": [SCOPE],
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": GRANT_TYPES,
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": _AUTH_METHODS,
        "revocation_endpoint_auth_methods_supported": _AUTH_METHODS,
        "client_id_metadata_document_supported": True,
        "authorization_response_iss_parameter_supported": True,
    }


def challenge(base_url: str, *, has_token: bool) -> str:
    """The WWW-Authenticate header that makes a client sign in, or refresh its token."""
    error = 'error="invalid_token", ' if has_token else ""
    return f'Bearer {error}resource_metadata="{base_url}{RESOURCE_METADATA_PATH}", scope="{SCOPE}"'


def is_same_resource(named: str, resource: str) -> bool:
    """Clients differ in the case of the host, a default port and a last slash."""

    def canonical(text: str) -> tuple[object, ...]:
        url = urlsplit(text)
        host = url.netloc.lower().removesuffix(":443" if url.scheme == "https" else ":80")
        return url.scheme, host, url.path.rstrip("/"), url.query, url.fragment

    try:
        return canonical(named) == canonical(resource)
    except ValueError:
        return False
