// The official TypeScript clients, with their own timeouts. The arguments are which, a server as JSON, and the calls.

const [kind, described, calls] = process.argv.slice(2);
const server = JSON.parse(described);
const from = (part) => require(`@modelcontextprotocol/${part}`);
const { Client, StreamableHTTPClientTransport, StdioClientTransport } =
  kind === "sdk"
    ? { ...from("sdk/client/index.js"), ...from("sdk/client/streamableHttp.js"), ...from("sdk/client/stdio.js") }
    : { ...from("client"), ...from("client/stdio") };

async function main() {
  const client = new Client({ name: "test", version: "1" }, kind === "auto" ? { versionNegotiation: { mode: "auto" } } : {});
  await client.connect(
    server.url
      ? new StreamableHTTPClientTransport(new URL(server.url), { requestInit: { headers: server.headers } })
      : new StdioClientTransport(server),
  );
  console.log(JSON.stringify((await client.listTools()).tools.map((tool) => tool.name)));
  for (const given of JSON.parse(calls)) {
    console.log(JSON.stringify((await client.callTool({ name: "write_file", arguments: given })).content[0].text));
  }
  await client.close();
}

main();
