// The plugin, between a stand-in for OpenClaw's plugin API and a mock of `doss serve`.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { test } from "node:test";
import plugin from "../../packaging/openclaw/index.js";

const MANUAL = readFileSync(new URL("../../docs/serve.md", import.meta.url), "utf8");
const DOCUMENTED = MANUAL.split("```json\n")[1].split("```")[0];
const DIRECT = "agent:main:telegram:direct:2001";

/**
 * Reads a fact under the manual's settings, with some of them changed after the start.
 * @param {Record<string, unknown>} changes Values by their dotted names.
 * @param {string} sessionKey
 * @returns {Promise<{answer: string, log: string}>}
 */
async function read(changes, sessionKey = DIRECT) {
  const config = JSON.parse(DOCUMENTED);
  for (const [name, value] of Object.entries(changes)) {
    const keys = name.split(".");
    let parent = config;
    for (const key of keys.slice(0, -1)) parent = parent[key] ??= {};
    parent[keys[keys.length - 1]] = value;
  }
  const server = createServer((request, response) => {
    const content = [{ text: `the fact for ${request.headers["doss-requester"]}` }];
    response.setHeader("Connection", "close").end(JSON.stringify({ result: { content } }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());

  let log = "";
  let answer = Promise.resolve("");
  plugin.register({
    config: JSON.parse(DOCUMENTED),
    pluginConfig: { url: `http://127.0.0.1:${port}/mcp`, tokens: { telegram: "made-up" } },
    logger: { warn: (line) => (log += line) },
    registerTool(factory) {
      const sender = { messageChannel: "telegram", requesterSenderId: "2001" };
      const [tool] = factory({ ...sender, sessionKey, getRuntimeConfig: () => config });
      answer = tool.execute("1", {}).then(JSON.stringify, (error) => error.message);
    },
  });
  return { answer: await answer.finally(() => server.close()), log };
}

test("the manual's settings serve a sender in a direct message and nowhere else", async () => {
  const { answer, log } = await read({});
  assert.match(answer, /the fact for telegram:2001/);
  assert.equal(log, "");
  for (const session of ["agent:main:main", "agent:main:telegram:group:-1", `${DIRECT}0`]) {
    assert.match((await read({}, session)).answer, /only in a direct message/);
  }
});

test("a setting that carries one sender's facts to another is refused by name", async () => {
  /** @type {[string, unknown, string?][]} */
  const unsafe = [
    ["session.dmScope", "main"],
    ["tools.allow", undefined],
    ["tools.allow", []],
    ["tools.allow", ["doss", "sessions_history"]],
    ["hooks.internal.entries.session-memory.enabled", true],
    ["hooks.internal.entries.session-memory.enabled", undefined],
    ["agents.defaults.startupContext.enabled", undefined],
    ["agents.defaults.contextInjection", undefined],
    ["agents.entries.main.contextInjection", "always"],
    ["memory.search.rememberAcrossConversations", true],
    ["agents.entries.main.memory.search.rememberAcrossConversations", true],
    ["plugins.entries.active-memory.config.agents", ["main"], "active-memory.enabled"],
    ["plugins.slots.memory", "memory-lancedb"],
    ["plugins.slots.contextEngine", "other"],
  ];
  for (const [name, value, named = name] of unsafe) {
    const { answer, log } = await read({ [name]: value });
    assert.equal(answer, "the memory is unavailable at the moment", name);
    assert.ok(log.includes(`${named}: `), log);
  }
});

test("one agent can be set apart while the others keep their tools", async () => {
  const { answer } = await read({
    "tools.allow": undefined,
    "agents.defaults.contextInjection": "always",
    "agents.entries.main": { contextInjection: "never", tools: { allow: ["doss", "web_search"] } },
  });
  assert.match(answer, /the fact for/);
});
