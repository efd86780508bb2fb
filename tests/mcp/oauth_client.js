// Connects the official client by OAuth, and enters the code in Chromium:
// oauth_client.js URL CODE CHROMIUM.
//
// For each line of input it prints a fact, or `refused`. tests/it/http/oauth_clients.rs runs it.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import {
  Client,
  StreamableHTTPClientTransport,
  UnauthorizedError,
} from "@modelcontextprotocol/client";
import { chromium } from "playwright-core";

const [url, code, executablePath] = process.argv.slice(2);
const NAME = "<img src=x> & TypeScript";

const callback = createServer((_, response) => response.end("connected"));
await once(callback.listen(0, "127.0.0.1"), "listening");
const { port } = /** @type {import("node:net").AddressInfo} */ (callback.address());
const redirectUrl = `http://127.0.0.1:${port}/back?own=1`;

/**
 * Mistypes the code, then types it as a phone might. Returns what the client is sent back with.
 * @param {URL} address
 * @returns {Promise<URLSearchParams>}
 */
async function enterCode(address) {
  const browser = await chromium.launch({ executablePath });
  try {
    const page = await browser.newPage();
    /** @type {string[]} */
    const logged = [];
    page.on("console", (message) => logged.push(message.text()));
    await page.goto(address.href);
    const text = await page.locator("main").innerText();
    assert.ok(text.includes(NAME) && text.includes(redirectUrl), text);

    const field = page.getByLabel("The code that you were sent");
    await field.fill("0000-0000-0000");
    await field.press("Enter");
    await page.getByRole("alert").getByText("That code is wrong").waitFor();
    await field.fill(` ${code.toLowerCase().replaceAll("-", " ")} `);
    await page.getByRole("button", { name: "Connect" }).dblclick();
    await page.waitForURL(`${redirectUrl}&*`);
    assert.doesNotMatch(logged.join(), /Content Security Policy/);
    return new URL(page.url()).searchParams;
  } finally {
    await browser.close();
    callback.close();
  }
}

/** @type {Map<string, any>} */
const saved = new Map();
/** @type {import("@modelcontextprotocol/client").OAuthClientProvider} */
const authProvider = {
  redirectUrl,
  clientMetadata: { client_name: NAME, redirect_uris: [redirectUrl] },
  state: () => "a state & more",
  clientInformation: () => saved.get("client"),
  saveClientInformation: (client) => void saved.set("client", client),
  tokens: () => saved.get("tokens"),
  saveTokens: (tokens) => void saved.set("tokens", tokens),
  codeVerifier: () => saved.get("verifier"),
  saveCodeVerifier: (verifier) => void saved.set("verifier", verifier),
  discoveryState: () => saved.get("discovery"),
  saveDiscoveryState: (state) => void saved.set("discovery", state),
  redirectToAuthorization: (address) => void saved.set("address", address),
  invalidateCredentials: (what) => void saved.delete(what),
};

const transport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });
const client = new Client({ name: "test", version: "1" });
const first = transport();
await assert.rejects(client.connect(first), UnauthorizedError);
const returned = await enterCode(saved.get("address"));
assert.equal(returned.get("state"), "a state & more");
await first.finishAuth(returned);
await client.connect(transport());

for await (const _ of createInterface({ input: process.stdin })) {
  try {
    // At once, as a model's calls are. Each of them refreshes a lapsed token.
    const read = () =>
      client.callTool({ name: "read_fact", arguments: { topic: "profile/coffee" } });
    const [result] = await Promise.all([read(), read(), read()]);
    console.log(/** @type {{text: string}} */ (result.structuredContent).text.trim());
  } catch (error) {
    if (!(error instanceof UnauthorizedError)) throw error;
    console.log("refused");
  }
}
await client.close();
