// Keeps the page current. The server renders everything: an event only says that it is time to look again.

import { forget, handBack } from "./drafts.js";
import { logIn } from "./login.js";

const state = () => document.getElementById("page").dataset;
const pause = (ms) => new Promise((done) => setTimeout(done, ms));
const SILENCE = 45_000; // the stream's heartbeat comes well within this

const atEnd = () => innerHeight + scrollY >= document.documentElement.scrollHeight - 80;
export const toEnd = () => scrollTo(0, document.documentElement.scrollHeight);

// Times are shown in the reader's own zone, which the server does not know.
const language = document.documentElement.lang;
const relative = new Intl.RelativeTimeFormat(language, { style: "short", numeric: "auto" });
const exact = new Intl.DateTimeFormat(language, { dateStyle: "medium", timeStyle: "medium" });
const brief = new Intl.DateTimeFormat(language, {
  month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23",
});

function spoken(moment, kind) {
  const seconds = (moment - Date.now()) / 1000;
  if (kind === "elapsed") {
    const past = Math.max(0, Math.floor(-seconds));
    return `${Math.floor(past / 60)}:${String(past % 60).padStart(2, "0")}`;
  }
  if (kind === "exact") return exact.format(moment);
  if (kind === "clock" || Math.abs(seconds) > 86400) return brief.format(moment);
  if (Math.abs(seconds) < 60) return relative.format(0, "second");
  const [unit, size] = Math.abs(seconds) < 3600 ? ["minute", 60] : ["hour", 3600];
  return relative.format(Math.round(seconds / size), unit);
}

function showTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    const moment = new Date(time.dateTime);
    const text = spoken(moment, time.className);
    if (time.textContent !== text) time.textContent = text;
    time.title ||= exact.format(moment);
  }
}

// Changes `old` to match `fresh`, touching only what differs. What is typed, ticked or chosen is no attribute,
// so it stays. An element with an id is the same element wherever it has moved to.
function morph(old, fresh, known) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data === fresh.data) return;
    if (fresh.data.startsWith(old.data)) old.appendData(fresh.data.slice(old.length)); // keeps a selection
    else old.data = fresh.data;
    return;
  }
  if (old.matches(".feedback, .chosen, .patch[data-src]")) return; // the script writes these
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || name === "aria-busy" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const spare = [...old.childNodes].filter((node) => !idOf(node));
  const children = [...fresh.childNodes].map((node) => {
    let match = known.get(idOf(node));
    if (!idOf(node) && spare[0]?.nodeName === node.nodeName) match = spare.shift();
    if (match?.nodeName !== node.nodeName) match = node.cloneNode(false);
    morph(match, node, known);
    return match;
  });
  const kept = new Set(children);
  for (const node of [...old.childNodes]) if (!kept.has(node)) node.remove();
  let next = old.firstChild;
  for (const node of children) {
    // Moving the focused element would end a word that is being composed, so its neighbours move instead.
    if (node === next || (node.parentNode === old && node.contains(document.activeElement))) next = node.nextSibling;
    else old.insertBefore(node, next);
  }
}

const idOf = (node) => node.getAttribute?.("id");

function show(html) {
  const fresh = new DOMParser().parseFromString(html, "text/html");
  const [page, focused, following] = [document.getElementById("page"), document.activeElement, atEnd()];
  const forms = page.querySelectorAll("form:not([aria-busy])");
  const drafts = page.querySelectorAll("form:not([aria-busy]) textarea");
  showTimes(fresh);
  morph(page, fresh.getElementById("page"), new Map([...page.querySelectorAll("[id]")].map((e) => [idOf(e), e])));
  document.title = fresh.title;
  document.dispatchEvent(new Event("shown"));
  if (focused !== document.activeElement && focused.isConnected) focused.focus({ preventScroll: true });
  if (following && "follow" in state()) toEnd();
  for (const draft of drafts) if (!draft.isConnected && draft.value !== draft.defaultValue && draft.value) handBack(draft.value);
  for (const form of forms) if (!form.isConnected) forget(form);
}

function report(connection) {
  document.body.dataset.connection = connection;
}

let stream = null; // aborts the present connection
let stale = false;
let refreshing = false;
let loads = 0;
let leaving = false;

export function leave(address) {
  leaving = true;
  location.assign(address);
}

async function load() {
  const mine = ++loads;
  const response = await fetch(location.href, { headers: { "Longwatch-Update": "1" }, signal: AbortSignal.timeout(SILENCE) });
  // Its subject was removed. If a form here did that, a reload would keep the form from leading on.
  if (response.status === 404) return leaving || document.querySelector("form[aria-busy]") || location.reload();
  if (!response.ok) throw response;
  const html = await response.text();
  if (mine === loads) show(html);
}

// One request at a time, and the slower the service answers, the longer it is left alone.
export async function refresh() {
  stale = true;
  if (refreshing) return;
  refreshing = true;
  try {
    while (stale) {
      stale = false;
      const began = performance.now();
      await load();
      await pause(performance.now() - began);
    }
  } catch {
    stream?.abort();
  } finally {
    refreshing = false;
  }
}

function matters(event) {
  const { subject, ignores, heeds } = state();
  const among = (kinds) => kinds.split(" ").some((kind) => `${event.kind}.`.startsWith(`${kind}.`));
  if (among(ignores)) return false;
  if (!subject || among(heeds)) return true;
  return [event.goal, event.todo, event.conversation, event.turn].includes(subject);
}

async function listen(connection) {
  const text = !state().ignores.includes("turn.text");
  const response = await fetch(`/api/events/stream?after=${state().after}&text=${text}`, { signal: connection.signal });
  if (!response.ok) throw response;
  report("live");
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const watchdog = setTimeout(() => connection.abort(), SILENCE);
    const { value, done } = await reader.read().finally(() => clearTimeout(watchdog));
    if (done) throw new Error("the stream ended");
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    if (lines.some((line) => line.startsWith("data:") && matters(JSON.parse(line.slice(5))))) refresh();
  }
}

// After a gap the page is read again and the stream starts from there, so nothing is missed or shown twice.
async function follow(signal, behind) {
  signal.addEventListener("abort", () => stream?.abort());
  for (let wait = 250; !signal.aborted; behind = true) {
    try {
      if (behind) await load();
      if (signal.aborted) return;
      wait = 250;
      await listen((stream = new AbortController()));
    } catch (failure) {
      if (signal.aborted) return;
      report(failure.status === 401 && !(await logIn()) ? "locked" : "lost");
    }
    await pause((wait = Math.min(wait * 2, 4000)));
  }
}

// A browser allows six connections to one site, so of the hidden tabs only one keeps its stream.
let session = null;
function start(behind) {
  leaving = false;
  session?.abort();
  const { signal } = (session = new AbortController());
  if (!document.hidden) follow(signal, behind);
  else navigator.locks?.request("stream", { signal }, () => follow(signal, true)).catch(() => {});
}

showTimes(document);
setInterval(() => document.hidden || showTimes(document), 1000);
if ("follow" in state() && !location.hash) toEnd();
if (state().after) {
  start(false);
  document.addEventListener("visibilitychange", () => start(true));
  addEventListener("pagehide", () => session.abort());
  addEventListener("pageshow", (event) => event.persisted && start(true));
  addEventListener("offline", () => stream?.abort());
}
