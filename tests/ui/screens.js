// Does one screen's main job in Chromium: screens.js NAME. tests/it/ui/screens.rs runs it.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { addSample, doss, HOME, IDENTITY, json, read, withPage, write } from "./owner.js";

/** @typedef {import("playwright-core").Page} Page */

const MARKUP = "<img src=x onerror=alert(1)> ![a](/a.png) [b](javascript:alert(1))";
const PEDRO = "kordi:pedro";

/** @type {(page: Page, name: string | RegExp) => Promise<void>} */
const follow = (page, name) => page.getByRole("link", { name }).first().click();
/** @type {(page: Page, name: string) => Promise<void>} */
const press = (page, name) => page.getByRole("button", { name, exact: true }).click();
/** @type {(page: Page, text: string | RegExp) => Promise<void>} */
const sees = (page, text) => page.getByText(text).first().waitFor();
/** @type {(page: Page, hasText: string) => import("playwright-core").Locator} */
const card = (page, hasText) => page.locator(".card", { has: page.locator("h2", { hasText }) });
/** @type {(who: string, topic: string) => string} */
const level = (who, topic) => {
  const [fact] = json("explain", "--for", who, topic).facts;
  return fact.served ? fact.level : "no";
};

/** @type {Record<string, (page: Page, address: string) => Promise<void>>} */
const screens = {
  async review(page) {
    addSample();
    write("self/profile/money.md", read("self/work/salary.md"));
    doss(["remember", "profile/dietary"], "Vegan since May.");
    doss(["requests", "add", "--for", "kordi:mei", "--", MARKUP]);
    write("self/profile/pets.md", "One cat.\n");
    write("self/profile/music.md", "Plays the oboe.\n");
    // All of this appears without a reload.
    await sees(page, "Plays the oboe.");
    await sees(page, MARKUP);
    assert.match(await card(page, "profile/money").innerText(), /182,000.*Would reach.*pedro/s);
    assert.equal(await card(page, "dietary").locator("ins").innerText(), "Vegan since May.");

    await card(page, "profile/money").getByRole("button", { name: "Keep it hidden" }).dblclick();
    await sees(page, "✓ kept hidden: profile/money");
    assert.equal(level(PEDRO, "profile/money"), "no");
    await card(page, "dietary").press("a");
    await sees(page, "✓ saved: profile/dietary");
    assert.match(read("self/profile/dietary.md"), /Vegan since May/);

    await card(page, "kordi:mei").press("j");
    doss(["requests", "add", "--for", "kordi:mei", "--", "Another."]);
    await sees(page, "Another.");
    for (const key of "xjx") await page.keyboard.press(key);
    assert.ok(await page.getByRole("button", { name: "Reject selected" }).isDisabled());
    await press(page, "Approve selected");
    await sees(page, "✓ seen: profile/music, profile/pets");

    await page.locator(".card", { hasText: "Another." }).press("r");
    await sees(page, "✓ dropped");
    await follow(page, "Grant something");
    await page.getByLabel("A fact or a folder").fill("profile/address");
    await page.getByRole("radio", { name: /^full/ }).check();
    await press(page, "Save");
    await sees(page, "✓ approved the request from kordi:mei");
    assert.equal(level("kordi:mei", "profile/address"), "full");
    assert.deepEqual(json("requests"), []);
  },

  async view(page) {
    addSample();
    write("self/work/web.md", `**Bold** ${MARKUP}\n`);
    await follow(page, "View as");
    await follow(page, "slack:U042");
    const role = card(page, "work/role");
    const theirs = await role.locator(".theirs").innerText();
    assert.match(theirs, /Staff engineer.*Fourth floor/s);
    assert.doesNotMatch(theirs, /bonus|payments/);
    const cut = await role.locator(".yours del").allInnerTexts();
    assert.deepEqual(cut, [
      "%% Might move to payments. %%",
      "## Pay #pay\nLevel 6, with a 15% bonus.",
    ]);
    await sees(page, "cut: #pay is only for family");
    assert.equal(await page.locator(".theirs strong").innerText(), "Bold");
    assert.equal(await page.locator(".panes :is(img, a)").count(), 0);

    write("self/work/raise.md", "Due in April. #pay\n");
    await follow(page, "Does not get");
    await card(page, "work/raise").getByText("cut: #pay is only for family").waitFor();
    assert.match(
      await card(page, "work/salary").innerText(),
      /work\/salary: no.*Nothing.*182,000/s,
    );

    for (const [words, found] of Object.entries({ storage: ["work/role"], bonus: [] })) {
      await page.getByLabel("Search as they would").fill(words);
      await press(page, "View");
      await sees(page, `Their search finds ${found.length} fact`);
      assert.deepEqual(await page.locator(".card h2").allInnerTexts(), found);
    }
    await page.getByLabel("Search as they would").fill("");
    await page.getByLabel("In a room with").fill(PEDRO);
    await press(page, "View");
    await sees(page, "A room gets only");
    assert.equal(await role.locator(".theirs .text").innerText(), "Software engineer");
    assert.deepEqual(json("log"), []);
  },

  async access(page) {
    addSample();
    await follow(page, "Access");
    await follow(page, "work/");
    await follow(page, /^friends$/);
    const cell = (/** @type {string} */ title) => page.getByTitle(title, { exact: true });
    assert.equal(await cell("friends: work").innerText(), "2 rough");
    await cell(`${PEDRO}: work/hours`).click();
    await page.getByRole("radio", { name: /^full/ }).check();
    await page.getByLabel("Until").fill("2099-01-31");
    await page
      .locator(".gains", { hasText: /pedro.*rough.*full until the end of 31 Jan 2099.*hours/ })
      .waitFor();
    assert.equal(level(PEDRO, "work/hours"), "rough");
    await press(page, "Save");
    await sees(page, "✓ saved policy.yaml");
    assert.match(await cell(`${PEDRO}: work/hours`).first().innerText(), /full\s+until/);
    assert.match(read("policy.yaml"), /work\/hours: full until 2099-01-31/);

    for (const word of ["never", "full", "no"]) {
      await cell("colleagues: work/hours").click();
      await page.locator(`[name=level][value=${word}][type=radio]`).check();
      assert.equal(await page.getByLabel("Until").isVisible(), word === "full");
      await press(page, "Save");
      await cell("colleagues: work/hours").getByText(word, { exact: true }).waitFor();
    }

    await cell("colleagues: #pay").click();
    await page.getByRole("checkbox", { name: "colleagues" }).check();
    await page.locator(".gains", { hasText: /slack:U042.*#pay.*work\/role/ }).waitFor();
    await press(page, "Save");
    await cell("colleagues: #pay").getByText("allowed").waitFor();

    await follow(page, "Groups");
    await follow(page, "Remove kordi:mei from friends");
    await page.locator(".losses", { hasText: /kordi:mei.*profile\/dietary/ }).waitFor();
    await press(page, "Save");
    await sees(page, "✓ saved policy.yaml");
    assert.deepEqual([level("kordi:mei", "work/role"), level(PEDRO, "work/role")], ["no", "rough"]);
  },

  async activity(page) {
    addSample();
    doss(["sync"]);
    doss(["context", "--for", PEDRO, "--all"]);
    await follow(page, "Activity");
    await sees(page, "6 reads by 1 person");
    doss(["context", "--for", "slack:U042", "--all"]);
    await sees(page, "9 reads by 2 people");
    assert.equal(await page.getByRole("img", { name: "3 reads over time" }).count(), 1);
    await page.getByLabel("Person or group").fill("colleagues");
    await page.getByLabel("Fact or folder").fill("work");
    await press(page, "Filter");
    await sees(page, "2 reads by 1 person");

    write("self/profile/dietary.md", "Vegan since May.\n");
    await follow(page, "Outdated texts");
    await page.getByRole("row", { name: /profile\/dietary kordi:pedro/ }).waitFor();
    await follow(page, "profile/dietary");
    await sees(page, "Vegan since May.");
    assert.deepEqual(await page.locator(".readers").allInnerTexts(), ["nobody", `full ${PEDRO}`]);
  },

  async devices(page) {
    const [remote, server, view] = ["remote.git", "server", "view"].map((it) => join(HOME, it));
    addSample();
    execFileSync("git", ["init", "-q", "--bare", remote]);
    execFileSync("git", ["-C", join(HOME, ".doss"), "remote", "add", "origin", remote]);
    doss(["sync"]);
    doss(["--vault", server, "init", "--no-connect", "--from", remote, ...IDENTITY]);
    doss(["sync"]);
    await page.goto(new URL("change?who=friends&topic=work&level=never", page.url()).href);
    await press(page, "Save");
    await sees(page, "✓ sent to the remote");
    assert.match(
      String(execFileSync("git", ["-C", remote, "show", "main:policy.yaml"])),
      /work: never/,
    );

    await follow(page, "Devices");
    await sees(page, "Lacks the revocation");
    doss(["--vault", server, "sync"]);
    await press(page, "Ask the remote now");
    await sees(page, "✓ asked the remote");
    assert.equal(await page.getByText("Has the latest revocation").count(), 2);

    write("self/work/desk.md", "By the window.\n");
    await press(page, "Sync this device");
    await sees(page, "✓ synced");

    doss(["token", "create", "--for", PEDRO]);
    doss(["mount", "--for", PEDRO, view]);
    try {
      assert.ok(existsSync(join(view, "self/profile/dietary.md")));
      for (const verb of ["Unmount", "Revoke", "Deactivate"]) {
        await page.getByText(`${verb}…`).click();
        await press(page, `${verb} now`);
        await sees(page, `✓ ${verb.toLowerCase()}`);
      }
      assert.ok(!existsSync(join(view, "self")));
    } finally {
      doss(["unmount", "--all"]);
    }
    assert.deepEqual(json("token", "list"), []);
    assert.match(doss(["devices"]), /1 active \/ 2 total/);
  },

  async start(page, address) {
    await page.setViewportSize({ width: 360, height: 640 });
    write("self/diet.md", "Vegetarian.\n");
    await follow(page, "Make a group");
    await page.getByLabel("Name", { exact: true }).fill("friends");
    await page.getByLabel("First member").fill(PEDRO);
    await press(page, "Make it…");
    await press(page, "Save");
    await follow(page, "Rules");
    await page.getByTitle("friends: diet").click();
    await page.getByRole("radio", { name: /^full/ }).check();
    await press(page, "Save");
    await sees(page, "✓ saved policy.yaml");
    assert.equal(level(PEDRO, "diet"), "full");
    for (const screen of [
      "review",
      `view?for=${PEDRO}`,
      "access",
      "groups",
      "activity",
      "devices",
    ]) {
      await page.goto(new URL(screen, page.url()).href);
      assert.equal(await page.evaluate("document.documentElement.scrollWidth"), 360, screen);
    }
    // The address is spent, but not for the browser that spent it.
    await page.goto(address, { waitUntil: "commit" });
    await page.waitForURL("**/review");
  },
};

doss(["init", "--no-connect", ...IDENTITY]);
await withPage(async (page, address) => {
  /** @type {string[]} */
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (it) => /Content Security Policy/.test(it.text()) && faults.push(it.text()));
  page.on("request", (it) => /\/(x|a\.png)$/.test(it.url()) && faults.push(it.url()));
  await screens[process.argv[2]](page, address).catch(async (error) => {
    console.error(await page.locator("body").innerText());
    throw error;
  });
  assert.deepEqual(faults, []);
});
