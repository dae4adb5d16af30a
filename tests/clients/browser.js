// Starts headless Chromium. OSTRACA_TEST_CHROMIUM names another than the one on the PATH.
import { chromium } from "playwright-core";

import { run } from "./servers.js";

const BROWSER_FLAGS = [
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];
const PATIENCE_MS = 90_000;

export async function withPage(options, body) {
  const browserName = process.env.OSTRACA_TEST_CHROMIUM ?? "chromium";
  const executablePath = (await run("sh", ["-c", 'command -v "$0"', browserName])).trim();
  const browser = await chromium.launch({ executablePath, args: BROWSER_FLAGS });
  try {
    const page = await browser.newPage(options);
    page.setDefaultTimeout(PATIENCE_MS);
    await body(page);
  } finally {
    await browser.close();
  }
}

export const shows = (page, selector, hasText) =>
  page.locator(selector, { hasText }).first().waitFor();
