// Follows the vault, and adds keys and conveniences. Every page also works without this.

/** How long new items ignore clicks, so that a click meant for an old one decides nothing. */
const SETTLING_MS = 1000;
const POLL_MS = 1000;

/** The page as the server last sent it. */
let shown = document.querySelector("main")?.innerHTML;
/** @type {HTMLElement | null} A newer page that waits until this one is no longer in use. */
let newer = null;

/** @type {(selector: string, root?: ParentNode) => HTMLElement[]} */
const all = (selector, root = document) => Array.from(root.querySelectorAll(selector));
/** @type {(selector: string) => HTMLInputElement[]} */
const inputs = (selector) => Array.from(document.querySelectorAll(selector));
/** @type {(root?: ParentNode) => string[]} */
const itemIds = (root) => all("[data-item]", root).map((item) => item.id);
/** @type {(id: string, isShown: boolean) => void} */
const show = (id, isShown) => void document.getElementById(id)?.toggleAttribute("hidden", !isShown);

/**
 * @param {Response} response
 * @returns {Promise<HTMLElement | null>}
 */
async function mainOf(response) {
  return new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
}

/** Whether replacing the page would lose something that the owner has begun. */
function isInUse() {
  const isEdited = (/** @type {HTMLInputElement} */ input) =>
    /checkbox|radio/.test(input.type)
      ? input.checked !== input.defaultChecked
      : input.value !== input.defaultValue;
  return (
    inputs("main input").some(isEdited) ||
    all("main details[open]").length > 0 ||
    document.getSelection()?.type === "Range"
  );
}

/**
 * @param {HTMLElement} main
 * @param {HTMLElement} next
 */
function replace(main, next) {
  const [before, focusable] = [itemIds(), "a, button, input, summary, article"];
  const focused = all(focusable, main).findIndex((element) => element.matches(":focus"));
  const card = document.activeElement?.closest("[data-item]")?.id;
  const hasOtherItems = itemIds(next).join() !== before.join();
  for (const item of all("[data-item]", next)) {
    item.classList.toggle("arrived", !before.includes(item.id));
  }
  main.replaceChildren(...Array.from(next.childNodes));
  for (const button of hasOtherItems ? inputs("[data-item] button") : []) {
    button.disabled = true;
    setTimeout(() => button.removeAttribute("disabled"), SETTLING_MS);
  }
  const same = hasOtherItems
    ? card && document.getElementById(card)
    : all(focusable, main)[focused];
  if (same) same.focus({ preventScroll: !hasOtherItems });
  showSelection();
}

/** @param {HTMLElement} main */
async function follow(main) {
  let pause = POLL_MS;
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    if (document.hidden) continue;
    const [started, address] = [performance.now(), location.href];
    const headers = { "doss-stamp": main.dataset.stamp ?? "" };
    const response = await fetch(address, { headers }).catch(() => null);
    const hasStopped = !response || response.status === 403;
    show("stopped", hasStopped);
    const next = hasStopped || response.status === 204 ? null : await mainOf(response);
    // A page that is slow to make is made less often.
    pause = Math.max(POLL_MS, 3 * (performance.now() - started));
    if (next && address === location.href) {
      main.dataset.stamp = next.dataset.stamp;
      newer = next.innerHTML === shown ? null : next;
    }
    if (newer && !isInUse()) {
      shown = newer.innerHTML;
      replace(main, newer);
      newer = null;
    }
    show("changed", newer !== null);
  }
}

/**
 * Shows who gains and loses as soon as a choice is made. The old answer goes first, so that its
 * Save button is never beside a newer choice.
 * @param {HTMLFormElement} form
 */
async function preview(form) {
  const place = document.getElementById("preview");
  place?.replaceChildren();
  if (!form.checkValidity()) return;
  const fields = Array.from(new FormData(form), ([key, value]) => [key, String(value)]);
  history.replaceState(null, "", `change?${new URLSearchParams(fields)}`);
  const address = location.href;
  const next = await mainOf(await fetch(address, { headers: { "doss-stamp": "none" } }));
  if (!next || address !== location.href) return;
  [shown, newer] = [next.innerHTML, null];
  show("changed", false);
  place?.replaceChildren(...Array.from(next.querySelector("#preview")?.childNodes ?? []));
}

/** Offers only the decisions that fit every selected item. */
function showSelection() {
  const selected = inputs("input[data-fits]:checked");
  for (const button of inputs("#selected button[value]")) {
    const fits = selected.every((box) => box.dataset.fits?.includes(button.value));
    button.disabled = selected.length === 0 || !fits;
  }
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const target = /** @type {HTMLElement} */ (event.target);
  const isTyping = target.matches("input:not([type=checkbox])");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const [cards, card] = [all("article[data-item]"), target.closest("article")];
  const at = card ? cards.indexOf(card) : -1;
  if (event.key === "j" || event.key === "k") {
    cards[Math.max(0, at + (event.key === "j" ? 1 : -1))]?.focus();
  } else if (card && !event.repeat && /^[arx]$/.test(event.key)) {
    all(event.key === "x" ? "input[data-fits]" : `[data-key=${event.key}]`, card)[0]?.click();
  }
}

/**
 * Keeps the owner's place across a decision or an unfolding.
 * @param {Event} event
 */
function notePlace(event) {
  const control = /** @type {HTMLElement} */ (event.target).closest("[data-stay], [data-key]");
  const selector = control?.matches("[data-key]") ? "article[data-item]" : "[data-stay]";
  const at = all(selector).findIndex((element) => element.contains(control));
  if (control) sessionStorage.place = JSON.stringify([location.pathname, scrollY, selector, at]);
}

function returnToPlace() {
  const [page, top, selector, at] = JSON.parse(sessionStorage.place ?? "[]");
  sessionStorage.removeItem("place");
  if (page !== location.pathname) return;
  scrollTo(0, top);
  all(selector)[at]?.focus({ preventScroll: true });
}

const main = document.querySelector("main");
if (main?.id === "locked") {
  // A browser that was let in may use the address again. No other port can read this storage.
  const page = localStorage.page;
  if (page) fetch(page).then((answer) => answer.ok && location.replace(page));
} else if (main) {
  localStorage.page = new URL("review", location.href).pathname;
  if (main.dataset.stamp) follow(main);
  document.addEventListener("keydown", onKey);
  // Saving a revocation waits for the remote.
  document.addEventListener("submit", (event) =>
    event.submitter?.setAttribute("aria-busy", "true"),
  );
  document.addEventListener("click", (event) => {
    // The second click of a pair would fall on whatever the first one brought up.
    const isRepeat = event.detail > 1 && event.target instanceof HTMLButtonElement;
    if (isRepeat) event.preventDefault();
    else notePlace(event);
  });
  document.addEventListener("input", ({ target }) => {
    if (!(target instanceof HTMLInputElement)) return;
    if (target.id === "every") {
      for (const box of inputs("input[data-fits]")) box.checked = target.checked;
    }
    showSelection();
    if (!target.form?.matches("[data-preview]")) return;
    if (target.type === "text") document.getElementById("preview")?.replaceChildren();
    else preview(target.form);
  });
  showSelection();
  returnToPlace();
}
