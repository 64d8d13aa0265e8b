// Keeps the page current, and changes its view without a reload. Every page works without this.

import { patch } from "./patching.js";

const POLL_MS = 600;
const PENDING_POLL_MS = 200;
// An answer that takes longer than this is slow, and asking often would only slow it more.
const HURRY_MS = 2000;
const GIVE_UP_MS = 20_000;
const TYPING_MS = 150;

let pointer = null;
let shown = "";
let timer, typing, request;
// The reader has changed the address, and its page has yet to come.
let isAsked = false;
let askedAt = performance.now();

async function refresh() {
  clearTimeout(timer);
  request?.abort();
  if (document.hidden) return;
  const own = (request = new AbortController());
  try {
    const signal = AbortSignal.any([own.signal, AbortSignal.timeout(GIVE_UP_MS)]);
    const response = await fetch(location.href, { signal });
    const text = await response.text();
    if (!response.headers.get("Content-Type").startsWith("text/html")) throw new Error(text);
    if (response.redirected) history.replaceState(null, "", response.url);
    document.documentElement.classList.remove("is-lost");
    show(text);
  } catch {
    if (own.signal.aborted) return;
    document.documentElement.classList.add("is-lost");
  }
  const isSoon = document.querySelector("[aria-busy]") && performance.now() - askedAt < HURRY_MS;
  timer = setTimeout(refresh, isSoon ? PENDING_POLL_MS : POLL_MS);
}

function show(text) {
  const main = document.querySelector("main");
  const pointed = pointer && document.elementFromPoint(pointer.x, pointer.y);
  const row = isAsked ? null : pointed?.closest("[data-rows] > *");
  if (!row) main.style.marginTop = "";
  if (text === shown && !isAsked && !document.querySelector("[data-held]")) return;

  const anchor = row ?? (isAsked ? null : firstSectionInView());
  const top = anchor?.getBoundingClientRect().top;
  const logs = new Set(document.querySelectorAll("[data-log]"));
  const fresh = new DOMParser().parseFromString(text, "text/html");
  document.title = fresh.title;
  patch(document.body, fresh.body, { pointed, isAsked });
  for (const log of document.querySelectorAll("[data-log]")) if (!logs.has(log)) toItsEnd(log);
  if (anchor?.isConnected) {
    const drift = () => anchor.getBoundingClientRect().top - top;
    scrollBy(0, drift());
    // A page that is short, or at its top, cannot be scrolled that far.
    if (row) main.style.marginTop = `${(parseFloat(main.style.marginTop) || 0) - drift()}px`;
  }
  shown = text;
  isAsked = false;
}

function firstSectionInView() {
  const sections = scrollY ? [...document.querySelectorAll("main section")] : [];
  return sections.find((section) => section.getBoundingClientRect().bottom > 0);
}

function toItsEnd(log) {
  log.scrollTop = log.scrollHeight;
}

function go(address, { replaces = false } = {}) {
  history[replaces ? "replaceState" : "pushState"](null, "", address);
  isAsked = true;
  askedAt = performance.now();
  return refresh();
}

function addressOf(form) {
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  return query.size ? `?${query}` : location.pathname;
}

async function copy(button) {
  const code = button.parentElement.querySelector("code");
  await navigator.clipboard.writeText(code.textContent);
  button.toggleAttribute("data-copied", true);
  setTimeout(() => button.removeAttribute("data-copied"), 1500);
}

function light(event) {
  const job = event.target.closest?.("[data-job]")?.dataset.job;
  for (const part of document.querySelectorAll("[data-job]")) {
    part.toggleAttribute("data-lit", part.dataset.job === job);
  }
}

addEventListener("click", async (event) => {
  const button = event.target.closest(".command button");
  if (button) return copy(button);
  const link = event.target.closest("main a[href]");
  const isPlain = !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);
  if (!(isPlain && link?.pathname === location.pathname)) return;
  event.preventDefault();
  const list = link.closest(".pager")?.parentElement;
  await go(link.href);
  if (list?.getBoundingClientRect().top < 0) list.scrollIntoView();
});
addEventListener("submit", (event) => {
  event.preventDefault();
  go(addressOf(event.target));
});
addEventListener("input", ({ target }) => {
  if (!target.matches("[data-live] :is(select, [type=search])")) return;
  clearTimeout(typing);
  typing = setTimeout(() => go(addressOf(target.form), { replaces: true }), TYPING_MS);
});
addEventListener("keydown", (event) => {
  const search = document.querySelector("[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, select")) {
    event.preventDefault();
    search.focus();
  }
});
addEventListener("popstate", () => go(location.href, { replaces: true }));
addEventListener("pointerover", light);
addEventListener("focusin", light);
addEventListener("pointermove", (event) => {
  pointer = event.pointerType === "touch" ? null : { x: event.clientX, y: event.clientY };
});
document.documentElement.addEventListener("pointerleave", () => (pointer = null));
document.addEventListener("visibilitychange", refresh);

// The cookie has the token now, so an address can be shared or kept without it.
const first = new URL(location);
if (first.searchParams.has("token")) {
  first.searchParams.delete("token");
  history.replaceState(null, "", first);
}
document.querySelectorAll("[data-log]").forEach(toItsEnd);
timer = setTimeout(refresh, PENDING_POLL_MS);
