"""The MCP methods. The low-level server is used because it leaves schemas and arguments to us."""

from functools import cache
from typing import Any

import mcp_types as types
from mcp import MCPError
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server

from app.contract.fields import shown
from app.engine.refusal import Refusal
from app.operations.joining import join
from app.operations.operation import Operation
from app.operations.registry import OPERATIONS
from app.practice.runs import Runs, names_a_run
from app.runtime.league import League
from app.web.mcp.endpoint import mcp_request_of
from app.web.mcp.reading import DOCUMENTS
from app.web.mcp.tool_list import tool_list
from app.web.mcp.tools import call_tool, with_small_pages
from app.web.openapi import API_VERSION

_Context = ServerRequestContext[Any]


@cache
def _tools(signed_in: bool) -> tuple[dict[str, Operation], dict[str, types.Tool]]:
    offered = (each for each in OPERATIONS if each.is_tool and not (signed_in and each is join))
    operations = {each.name: with_small_pages(each) for each in offered}
    return operations, {tool.name: tool for tool in tool_list(operations.values(), signed_in=signed_in)}


def mcp_server(league: League, instructions: str, *, signed_in: bool = False) -> Server[Any]:
    """With `signed_in`, no tool takes or gives a key."""
    operations, tools = _tools(signed_in)

    async def list_tools(context: _Context, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(tools.values()))

    async def use_tool(context: _Context, params: types.CallToolRequestParams) -> Any:
        if params.name not in operations:
            message = f"There is no tool {shown(params.name)}. The tools are: {', '.join(operations)}."
            raise MCPError(types.INVALID_PARAMS, message)
        request = mcp_request_of(context)
        request.call.client = _client(context, request.call.client)
        return await call_tool(operations[params.name], request.call, request.arguments)

    server: Server[Any] = Server(
        "skill-league",
        title="Skill League",
        version=API_VERSION,
        instructions=instructions,
        website_url=league.settings.public_url,
        get_tool_input_schema=lambda name: tools[name].input_schema if name in tools else None,
        on_list_tools=list_tools,
        on_call_tool=use_tool,
        on_list_resources=_list_resources,
        on_list_resource_templates=_list_resource_templates,
        on_read_resource=_read_resource,
    )
    # The SDK opens an OpenTelemetry span for each call, and the league exports none.
    server.middleware.clear()
    return server


def _client(context: _Context, user_agent: str | None) -> str:
    """Older revisions name the client only in the handshake, of which a stateless server keeps nothing."""
    params = context.session.client_params
    name = user_agent if params is None else f"{params.client_info.name}/{params.client_info.version}"
    return f"MCP {context.protocol_version} {name or ''}".strip()


async def _list_resources(context: _Context, params: object) -> types.ListResourcesResult:
    return types.ListResourcesResult(resources=[document.resource for document in DOCUMENTS.values()])


async def _list_resource_templates(context: _Context, params: object) -> types.ListResourceTemplatesResult:
    return types.ListResourceTemplatesResult(resource_templates=[])


async def _read_resource(context: _Context, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
    if (document := DOCUMENTS.get(params.uri)) is None:
        message = f"There is no resource {shown(params.uri)}. The resources are: {', '.join(DOCUMENTS)}."
        raise MCPError(types.INVALID_PARAMS, message, {"uri": params.uri})
    call = mcp_request_of(context).call
    if names_a_run(call):
        try:
            await call.league.singleton(Runs).enter(call)
        except Refusal as refusal:
            raise MCPError(types.INVALID_PARAMS, refusal.message) from None
    text = await document.write(call)
    contents = types.TextResourceContents(uri=params.uri, mime_type=document.resource.mime_type, text=text)
    return types.ReadResourceResult(contents=[contents])
