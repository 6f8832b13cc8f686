// Usage: node sign_in.js URL v1|v2 [DOCUMENT]. Calls the tool named on each line of stdin, signing in when it must.
// It prints {"open": address} for the browser, and {"reply": ...} for each call.
import { once } from "node:events";
import { createServer } from "node:http";
import { createInterface } from "node:readline";

const [url, line, clientMetadataUrl] = process.argv.slice(2);
const { Client, StreamableHTTPClientTransport, UnauthorizedError } =
  line === "v2"
    ? await import("@modelcontextprotocol/client")
    : {
        ...(await import("@modelcontextprotocol/sdk/client/index.js")),
        ...(await import("@modelcontextprotocol/sdk/client/auth.js")),
        ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")),
      };

const listener = createServer((_, response) => response.end("Signed in.")).listen(0, "127.0.0.1");
await once(listener, "listening");
const redirectUrl = `http://127.0.0.1:${listener.address().port}/callback`;

const kept = {};
let returned;
const authProvider = {
  redirectUrl,
  clientMetadataUrl,
  clientMetadata: { client_name: "TypeScript App", redirect_uris: [redirectUrl] },
  clientInformation: () => kept.client,
  saveClientInformation: (client) => void (kept.client = client),
  tokens: () => kept.tokens,
  saveTokens: (tokens) => void (kept.tokens = tokens),
  codeVerifier: () => kept.verifier,
  saveCodeVerifier: (verifier) => void (kept.verifier = verifier),
  discoveryState: () => kept.discovery,
  saveDiscoveryState: (discovery) => void (kept.discovery = discovery),
  invalidateCredentials: (what) => void delete kept[what],
  redirectToAuthorization(address) {
    returned = once(listener, "request");
    console.log(JSON.stringify({ open: address }));
  },
};

async function call(request) {
  const transport = new StreamableHTTPClientTransport(new URL(url), { authProvider });
  const client = new Client({ name: "typescript-test", version: "1.0" });
  try {
    await client.connect(transport);
    return (await client.callTool(request)).structuredContent;
  } catch (error) {
    if (!(error instanceof UnauthorizedError)) throw error;
    const answer = new URL((await returned)[0].url, redirectUrl).searchParams;
    await transport.finishAuth(line === "v2" ? answer : answer.get("code"));
    return await call(request);
  } finally {
    await client.close();
  }
}

for await (const request of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify({ reply: await call(JSON.parse(request)) }));
}
