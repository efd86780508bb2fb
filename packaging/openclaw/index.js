// Gives each verified sender their own view, through `doss serve`.
//
// These are plugin tools, not an MCP connection: OpenClaw tells a connection resolver who sent a
// message, but not who else will read the answer. A tool's factory is told the session too.

import { isPrivate, settingsToChange } from "./isolation.js";

/**
 * @import { Config } from "./isolation.js"
 * @typedef {{url: string, token: string, requester: string}} Caller
 * @typedef {{isError?: boolean, content: {text: string}[], structuredContent?: object}} Result
 * @typedef {{warn(message: string): void}} Logger
 */

/**
 * What OpenClaw tells a tool's factory.
 * @typedef {object} Context
 * @property {() => Config | undefined} [getRuntimeConfig]
 * @property {string} [agentId]
 * @property {string} [sessionKey]
 * @property {string} [messageChannel]
 * @property {string} [requesterSenderId]
 */

/**
 * What OpenClaw gives a plugin.
 * @typedef {object} Api
 * @property {Config} [config]
 * @property {{url?: string, tokens?: Record<string, string>, requests?: boolean}} [pluginConfig]
 * @property {Logger} logger
 * @property {(factory: (context: Context) => Tool[], options: {names: string[]}) => void} registerTool
 * @typedef {{name: string, execute(id: string, args: object): Promise<object>}} Tool
 */

const DEFAULT_URL = "http://127.0.0.1:7677/mcp";
const TIMEOUT_MS = 30_000;
const UNAVAILABLE = "the memory is unavailable at the moment";
const NOT_PRIVATE = "the memory is available only in a direct message";

/** @param {string} description */
const text = (description) => ({ type: "string", description });
/** @type {Record<string, {description: string, properties: object, required: string[]}>} */
const TOOLS = {
  search_facts: {
    description:
      "Find the facts about the owner that bear on a situation, with their text. " +
      "A result with `part: true` is one passage of a longer fact.",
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

/**
 * @param {Caller} caller
 * @param {string} name
 * @param {object} args
 * @returns {Promise<Result>}
 */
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
  const answer = await response.json();
  const { result, error } = /** @type {{result: Result, error?: {message: string}}} */ (answer);
  if (error) throw new Error(error.message);
  return result;
}

/**
 * Who is asking. Throws unless what they are told stays with them.
 * @param {Api} api
 * @param {Context} context
 * @returns {Caller}
 */
function callerOf(api, context) {
  const { url = DEFAULT_URL, tokens = {} } = api.pluginConfig ?? {};
  const { agentId = "main", sessionKey = "", messageChannel: channel = "" } = context;
  const sender = context.requesterSenderId;
  // OpenClaw reloads its settings while it runs, so each call checks them.
  if (!checkSettings(context.getRuntimeConfig?.() ?? api.config, agentId, api.logger)) {
    throw new Error(UNAVAILABLE);
  }
  if (!sender || !Object.hasOwn(tokens, channel) || !isPrivate(sessionKey, channel, sender)) {
    throw new Error(NOT_PRIVATE);
  }
  return { url, token: tokens[channel].trim(), requester: `${channel}:${sender}` };
}

/**
 * Tells the owner's log what to change, if anything.
 * @param {Config | undefined} config
 * @param {string} agentId
 * @param {Logger} logger
 * @returns {boolean}
 */
function checkSettings(config, agentId, logger) {
  const settings = settingsToChange(config ?? {}, agentId);
  if (settings.length > 0) {
    logger.warn(
      `doss: agent ${agentId} is given no facts, since it could pass one sender's to another — ` +
        `in openclaw.json, set ${settings.join(", ")}`,
    );
  }
  return settings.length === 0;
}

/**
 * A tool that will refuse is still offered, since OpenClaw fails a turn that has none.
 * @param {string} name
 * @param {Api} api
 * @param {Context} context
 * @returns {Tool & {label: string, description: string, parameters: object}}
 */
function tool(name, api, context) {
  const { description, properties, required } = TOOLS[name];
  return {
    name: `doss_${name}`,
    label: `doss ${name}`,
    description,
    parameters: { type: "object", properties, required, additionalProperties: false },
    async execute(_id, args) {
      const caller = callerOf(api, context);
      // Why a call failed is for the owner's log, not for the sender.
      const result = await callTool(caller, name, args).catch((error) => {
        api.logger.warn(`doss: ${name} for ${caller.requester} failed: ${error.cause ?? error}`);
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
  /** @param {Api} api */
  register(api) {
    const requests = api.pluginConfig?.requests ?? false;
    const names = Object.keys(TOOLS).filter((name) => requests || name !== "request_access");
    const agents = Object.keys(api.config?.agents?.entries ?? { main: {} });
    for (const agentId of agents) checkSettings(api.config, agentId, api.logger);
    api.registerTool((context) => names.map((name) => tool(name, api, context)), {
      names: names.map((name) => `doss_${name}`),
    });
  },
};
