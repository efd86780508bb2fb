// An owner with the sample vault in $DOSS_HOME, who runs $DOSS and looks at it in $CHROMIUM.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { chromium } from "playwright-core";

export const { DOSS = "doss", DOSS_HOME = "", HOME = "", CHROMIUM } = process.env;
export const IDENTITY = ["--git-name", "Ana", "--git-email", "ana@example.org"];

/** @type {(args: string[], input?: string) => string} */
export const doss = (args, input = "") =>
  execFileSync(DOSS, args, { input, encoding: "utf8", stdio: "pipe" });
/** @type {(...args: string[]) => any} */
export const json = (...args) => JSON.parse(doss([...args, "--json"]));
/** @type {(path: string) => string} */
export const read = (path) => readFileSync(join(DOSS_HOME, path), "utf8");

/**
 * @param {string} path
 * @param {string} text
 */
export function write(path, text) {
  mkdirSync(dirname(join(DOSS_HOME, path)), { recursive: true });
  writeFileSync(join(DOSS_HOME, path), text);
}

/** The sample, with a comment and a tagged section in `work/role`, all of it reviewed. */
export function addSample() {
  cpSync(new URL("../../sample", import.meta.url), DOSS_HOME, { recursive: true });
  const more = "%% Might move to payments. %%\n\n## Pay #pay\nLevel 6, with a 15% bonus.\n";
  write("self/work/role.md", `${read("self/work/role.md")}${more}\n## Desk\nFourth floor.\n`);
  doss(["tag", "pay", "--only", "family"]);
  doss(["review", "seen"]);
}

/**
 * Runs `doss ui`, and enters it as a browser that doss has opened does: from a file.
 * @param {(page: import("playwright-core").Page, address: string) => Promise<void>} use
 */
export async function withPage(use) {
  const env = { ...process.env, BROWSER: join(HOME, "browser") };
  writeFileSync(env.BROWSER, '#!/bin/sh\nln -s "$1" ~/opened.html\n', { mode: 0o700 });
  const server = spawn(DOSS, ["ui"], { env, stdio: ["ignore", "pipe", "inherit"] });
  const printed = once(server.stdout, "data");
  const browser = await chromium.launch({ executablePath: CHROMIUM });
  try {
    const address = String((await printed)[0]).trim();
    const page = await browser.newPage();
    page.setDefaultTimeout(20_000);
    const file = join(HOME, "opened.html");
    while (!existsSync(file)) await setTimeout(20);
    await page.goto(`file://${file}`, { waitUntil: "commit" });
    await page.waitForURL("**/review");
    await use(page, address);
  } finally {
    server.kill();
    await browser.close();
  }
}
