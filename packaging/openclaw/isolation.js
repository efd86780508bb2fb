// Whether OpenClaw keeps what one sender is told away from the next.

/**
 * The settings of one agent, or the defaults of all.
 * @typedef {object} Agent
 * @property {string} [contextInjection]
 * @property {{enabled?: boolean}} [startupContext]
 * @property {{search?: {rememberAcrossConversations?: boolean}}} [memory]
 * @property {{allow?: string[]}} [tools]
 */

/**
 * What is read of openclaw.json.
 * @typedef {object} Config
 * @property {{dmScope?: string}} [session]
 * @property {{defaults?: Agent, entries?: Record<string, Agent>}} [agents]
 * @property {Agent["memory"]} [memory]
 * @property {Agent["tools"]} [tools]
 * @property {{internal?: Switch & {entries?: Record<string, Switch>}}} [hooks]
 * @property {{slots?: Record<string, string>, entries?: Record<string, Switch>}} [plugins]
 * @typedef {{enabled?: boolean, config?: {agents?: string[]}}} Switch
 */

// Any other tool may read a file, another session or OpenClaw's memory.
const HARMLESS_TOOL = /^(doss|doss_.+|group:web|web_search|web_fetch|x_search)$/i;

/**
 * The settings to change before an agent may be given facts. One that is on by default must be
 * turned off in so many words.
 * @param {Config} config
 * @param {string} agentId
 * @returns {string[]}
 */
export function settingsToChange(config, agentId) {
  const { session, agents, hooks, plugins } = config;
  const agent = agents?.entries?.[agentId] ?? {};
  /** @param {keyof Agent} name @param {string} inherited */
  const place = (name, inherited) => (name in agent ? `agents.entries.${agentId}.` : inherited);
  /** @param {Agent["tools"]} tools */
  const isHarmless = (tools) =>
    Boolean(tools?.allow?.length && tools.allow.every((name) => HARMLESS_TOOL.test(name)));
  const recall = plugins?.entries?.["active-memory"];

  /** @type {[boolean, string][]} */
  const needs = [
    [
      /^per-(account-)?channel-peer$/.test(session?.dmScope ?? ""),
      'session.dmScope: "per-channel-peer"',
    ],
    [
      isHarmless(agent.tools) || isHarmless(config.tools),
      `${place("tools", "")}tools.allow: ["doss"]`,
    ],
    [
      hooks?.internal?.enabled === false ||
        hooks?.internal?.entries?.["session-memory"]?.enabled === false,
      "hooks.internal.entries.session-memory.enabled: false",
    ],
    [
      agents?.defaults?.startupContext?.enabled === false,
      "agents.defaults.startupContext.enabled: false",
    ],
    [
      (agent.contextInjection ?? agents?.defaults?.contextInjection) === "never",
      `${place("contextInjection", "agents.defaults.")}contextInjection: "never"`,
    ],
    [
      !(
        agent.memory?.search?.rememberAcrossConversations ??
        config.memory?.search?.rememberAcrossConversations
      ),
      `${place("memory", "")}memory.search.rememberAcrossConversations: false`,
    ],
    [
      recall?.enabled === false || !recall?.config?.agents?.length,
      "plugins.entries.active-memory.enabled: false",
    ],
    [
      ["memory-core", "none"].includes(plugins?.slots?.memory ?? "none"),
      'plugins.slots.memory: "none"',
    ],
    [
      (plugins?.slots?.contextEngine ?? "legacy") === "legacy",
      'plugins.slots.contextEngine: "legacy"',
    ],
  ];
  return needs.filter(([isMet]) => !isMet).map(([, setting]) => setting);
}

/**
 * Whether the session holds this sender's direct messages and nobody else's. In any other, such as
 * a group's or the shared main session, what one person is given stays there for the next.
 * @param {string} sessionKey
 * @param {string} channel
 * @param {string} sender
 * @returns {boolean}
 */
export function isPrivate(sessionKey, channel, sender) {
  const key = /^agent:[^:]+:([^:]+):(?:(?!group:|channel:)[^:]+:)?direct:(.+?)(?::thread:.+)?$/;
  const [, keyChannel, peer] = key.exec(sessionKey) ?? [];
  return keyChannel === channel && peer === sender.toLowerCase();
}
