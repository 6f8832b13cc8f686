// Usage: node trade.js URL v1|v2. Joins and enters, waits for a line on stdin, then closes on the same connection.
import assert from "node:assert/strict";
import { once } from "node:events";

const [url, line] = process.argv.slice(2);
const { Client, StreamableHTTPClientTransport } =
  line === "v2"
    ? await import("@modelcontextprotocol/client")
    : {
        ...(await import("@modelcontextprotocol/sdk/client/index.js")),
        ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")),
      };

const options = line === "v2" ? { versionNegotiation: { mode: "auto" } } : {};
const client = new Client({ name: "typescript-test", version: "1.0" }, options);
const transport = new StreamableHTTPClientTransport(new URL(url));
await client.connect(transport);
// The client checks each result against what the list said of its tool.
await client.listTools();

async function call(name, args, { isError = false } = {}) {
  const result = await client.callTool({ name, arguments: args });
  assert.equal(Boolean(result.isError), isError, result.content[0].text);
  return JSON.parse(result.content[0].text);
}

const { key } = await call("join", { name: `TypeScript ${line}` });
const order = { key, symbol: "BTC", side: "buy", qty: 0.01 };
const { error } = await call("place_order", order, { isError: true });
const { position } = await call("place_order", { ...order, stop: 98000 });
console.log(JSON.stringify({ revision: transport.protocolVersion, refusal: error.code, position }));

await once(process.stdin, "data");
console.log(JSON.stringify(await call("close_position", { key, position_id: position.id })));
await client.close();
process.stdin.destroy();
