// Drives the owner's tools with the official client: node owner_client.js DOSS.
// The vault in $DOSS_HOME is made by tests/it/assistant, which runs this file.

import assert from "node:assert/strict";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

/** @param {string[]} flags */
async function connect(...flags) {
  const client = new Client({ name: "official", version: "1" });
  const args = ["mcp", "--owner", ...flags];
  const env = /** @type {Record<string, string>} */ (process.env);
  await client.connect(new StdioClientTransport({ command: process.argv[2], args, env }));
  return client;
}

/**
 * @param {Client} client
 * @param {string} name
 * @param {Record<string, unknown>} args
 */
async function call(client, name, args) {
  const result = await client.callTool({ name, arguments: args });
  assert.ok(!result.isError, JSON.stringify(result));
  return /** @type {Record<string, unknown>} */ (result.structuredContent);
}

const writer = await connect("--write");
await call(writer, "checkpoint", { project: "move", summary: "Begun.", open_loops: ["Pack"] });
const diet = { topic: "health/diet", text: "Vegan.", source: "owner" };
const saved = await call(writer, "remember", diet);
assert.deepEqual([saved.status, saved.readers], ["saved", []]);
const shared = await call(writer, "retract", { topic: "work/role", reason: "left" });
assert.deepEqual([shared.status, shared.readers], ["proposed", ["kordi:pedro"]]);
await writer.close();

const reader = await connect();
const { tools } = await reader.listTools();
assert.ok(tools.every((tool) => tool.annotations?.readOnlyHint));
const fact = await call(reader, "read_fact", { topic: "health/diet" });
assert.deepEqual([fact.area, fact.text], ["self", "Vegan.\n"]);
const resumed = await call(reader, "resume", { project: "move" });
assert.deepEqual([resumed.open_loops, resumed.changed_since], [["Pack"], ["health/diet"]]);
await reader.close();
