// Gives each verified sender their own view, through `doss serve`.
//
// These are plugin tools, not an MCP connection: OpenClaw tells a connection resolver who sent a
// message, but not who else will read the answer. A tool's factory is told the session too.

const DEFAULT_URL = "http://127.0.0.1:7677/mcp";
const TIMEOUT_MS = 30_000;
const UNAVAILABLE = "the memory is unavailable at the moment";
const NOT_PRIVATE = "the memory is available only in a direct message";

const text = (description) => ({ type: "string", description });
const TOOLS = {
  search_facts: {
    description: "Find the facts about the owner that bear on a situation, with their text.",
    properties: {
      query: text("Words that describe what you need"),
      limit: { type: "integer", minimum: 1, maximum: 50 },
    },
    required: ["query"],
  },
  list_facts: {
    description: "List the topics about the owner that this sender may read, a page at a time.",
    properties: {
      prefix: text("Only topics that start with this, such as `profile/`"),
      cursor: text("The `next_cursor` of the page before"),
    },
    required: [],
  },
  read_fact: {
    description: "Read one fact about the owner. A `rough` fact is vague on purpose: do not guess.",
    properties: { topic: text("A topic from doss_list_facts") },
    required: ["topic"],
  },
  request_access: {
    description: "Ask the owner for something that was not found, if the sender wants to ask.",
    properties: { need: text("What the sender needs to know and why, in at most 500 characters") },
    required: ["need"],
  },
};

// Whether the session holds this sender's direct messages and nobody else's. In any other, such as
// a group's or the shared main session, what one person is given stays in the transcript for the next.
function isPrivate({ sessionKey, messageChannel, requesterSenderId }) {
  const key = /^agent:[^:]+:([^:]+):(?:(?!group:|channel:)[^:]+:)?direct:(.+?)(?::thread:.+)?$/;
  const [, channel, peer] = key.exec(sessionKey ?? "") ?? [];
  return channel === messageChannel && peer === requesterSenderId.toLowerCase();
}

async function callTool({ url, token, requester }, name, args) {
  const response = await fetch(url, {
    method: "POST",
    redirect: "error",
    signal: AbortSignal.timeout(TIMEOUT_MS),
    headers: {
      Authorization: `Bearer ${token}`,
      "Doss-Requester": requester,
      "Content-Type": "application/json",
      Accept: "application/json, text/event-stream",
    },
    body: JSON.stringify({
      jsonrpc: "2.0",
      id: 1,
      method: "tools/call",
      params: { name, arguments: args },
    }),
  });
  if (!response.ok) throw new Error(`${response.status} ${(await response.text()).trim()}`);
  const { result, error } = await response.json();
  if (error) throw new Error(error.message);
  return result;
}

// With no caller the tool refuses. It is still offered, since OpenClaw fails a turn that has none.
function tool(name, caller, logger) {
  const { description, properties, required } = TOOLS[name];
  return {
    name: `doss_${name}`,
    label: `doss ${name}`,
    description,
    parameters: { type: "object", properties, required, additionalProperties: false },
    async execute(_id, args) {
      if (!caller) throw new Error(NOT_PRIVATE);
      // Why a call failed is for the owner's log, not for the sender.
      const result = await callTool(caller, name, args).catch((error) => {
        logger.warn(`doss: ${name} for ${caller.requester} failed: ${error.cause ?? error}`);
        throw new Error(UNAVAILABLE);
      });
      if (result.isError) throw new Error(result.content[0].text);
      return { content: result.content, details: result.structuredContent };
    },
  };
}

export default {
  id: "doss",
  name: "doss",
  register(api) {
    const { url = DEFAULT_URL, tokens = {}, requests = false } = api.pluginConfig ?? {};
    const names = Object.keys(TOOLS).filter((name) => requests || name !== "request_access");
    if (!/^per-(account-)?channel-peer$/.test(api.config?.session?.dmScope)) {
      api.logger.warn('doss: nothing is served until session.dmScope is "per-channel-peer"');
    }
    const toolsFor = (context) => {
      const { messageChannel: channel, requesterSenderId: sender } = context;
      const isServed = sender && Object.hasOwn(tokens, channel) && isPrivate(context);
      const requester = `${channel}:${sender}`;
      const caller = isServed ? { url, token: tokens[channel].trim(), requester } : null;
      return names.map((name) => tool(name, caller, api.logger));
    };
    api.registerTool(toolsFor, { names: names.map((name) => `doss_${name}`) });
  },
};
