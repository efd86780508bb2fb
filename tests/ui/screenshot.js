// Takes the picture in the README: screenshot.js FILE. scripts/screenshot runs it.

import { addSample, doss, withPage } from "./owner.js";

addSample();
doss(["grant", "colleagues", "work/hours", "rough"]);
await withPage(async (page) => {
  await page.setViewportSize({ width: 1040, height: 700 });
  await page.goto(new URL("view?for=slack:U042&in=work", page.url()).href);
  const { y = 0, height = 0 } = (await page.locator(".card").last().boundingBox()) ?? {};
  await page.setViewportSize({ width: 1040, height: Math.ceil(y + height) + 20 });
  await page.screenshot({ path: process.argv[2] });
});
