// The review screen: loads each patch as it comes into view, and gathers comments on its lines into one message.

import { draftOf, keep } from "./drafts.js";

const form = () => document.getElementById("comments");
const make = (tag, properties, ...children) => {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
};

// Each has a `path`, a `line`, whether that is `removed`, its `code`, and the owner's `text`.
let comments = form() ? (draftOf(form()).comments ?? []) : [];
const placeOf = ({ path, line, removed }) => `${path}:${line}${removed ? " (removed)" : ""}`;
const written = () => comments.filter(({ text }) => text.trim());

function subjectOf(row) {
  const [old, now, code] = [...row.cells].map((cell) => cell.textContent.trimEnd());
  return { path: row.closest(".patch").dataset.path, line: now || old, removed: !now, code: code.slice(0, 200) };
}

// A comment whose line has changed since is no longer shown in the patch, so the list shows them all.
function list() {
  keep(form(), { comments: written() });
  const items = written().map((comment) => {
    const remove = make("button", { type: "button", className: "quiet", onclick: () => drop([comment]) }, form().dataset.remove);
    const link = make("a", { href: `#file:${comment.path.split("/").map(encodeURIComponent).join("/")}` }, placeOf(comment));
    return make("li", {}, link, make("span", { className: "grow cut" }, comment.text), remove);
  });
  form().querySelector(".comments").replaceChildren(...items);
}

const boxes = new WeakMap();

function drop(gone) {
  for (const comment of gone) boxes.get(comment)?.remove();
  comments = comments.filter((comment) => !gone.includes(comment));
  list();
}

function showBox(row, comment) {
  const field = make("textarea", { rows: 2, value: comment.text, ariaLabel: form().dataset.label, placeholder: form().dataset.label });
  field.oninput = () => {
    comment.text = field.value;
    list();
  };
  field.onblur = () => comment.text.trim() || !document.hasFocus() || setTimeout(drop, 200, [comment]);
  boxes.set(comment, below(row, "comment", field));
}

function below(row, className, content) {
  const added = make("tr", { className }, make("td", { colSpan: 3 }, make("div", {}, content)));
  row.after(added);
  return added;
}

const isOn = (comment, subject) => placeOf(comment) === placeOf(subject) && comment.code === subject.code;

function comment(row) {
  const subject = subjectOf(row);
  let found = comments.find((each) => isOn(each, subject));
  if (!found) {
    comments.push((found = { ...subject, text: "" }));
    showBox(row, found);
  }
  boxes.get(found).querySelector("textarea").focus();
}

// Gives the message, and what to call once it has been sent.
export function withComments(text = "") {
  const sent = written().map((each) => [each, each.text]);
  const parts = sent.map(([each]) => `${placeOf(each)}\n> ${each.code.trim()}\n${each.text.trim()}`);
  const message = [text.trim() || (parts.length ? form().dataset.lead : ""), ...parts].join("\n\n");
  return [message, () => drop(sent.filter(([each, was]) => each.text === was).map(([each]) => each))];
}

async function load(patch, offset = 0) {
  const table = patch.querySelector("table") ?? patch.appendChild(make("table"));
  const rest = table.querySelector(".rest");
  if (patch.ariaBusy) return;
  patch.ariaBusy = "true";
  const body = make("tbody");
  try {
    const response = await fetch(`${patch.dataset.src}?offset=${offset}`);
    if (!response.ok) throw response;
    body.innerHTML = await response.text(); // the server's own markup, in which all else is escaped
  } catch {
    const again = make("button", { type: "button" }, document.getElementById("files").dataset.failed);
    body.append(make("tr", { className: "rest" }, make("td", { colSpan: 3 }, again)));
    body.firstChild.dataset.offset = offset;
  }
  rest?.remove();
  table.append(body);
  patch.ariaBusy = null;
  patch.style.minHeight = "";
  const own = comments.filter(({ path }) => path === patch.dataset.path);
  const concerns = [...patch.parentNode.querySelectorAll(":scope > .concern")];
  for (const row of own.length || concerns.length ? body.querySelectorAll(".added, .removed, .same") : []) {
    const subject = subjectOf(row);
    for (const each of own) if (isOn(each, subject)) showBox(row, each);
    for (const each of concerns) {
      if (!subject.removed && each.dataset.line === subject.line) below(row, "marked", each);
    }
  }
}

const watcher = new IntersectionObserver(
  (entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      watcher.unobserve(target);
      load(target);
    }
  },
  { rootMargin: "600px" },
);

// Each takes about its room at once, so that only those in view are loaded.
function watch() {
  for (const patch of document.querySelectorAll(".patch:empty")) {
    patch.style.minHeight = `${20 * Math.min(Number(patch.dataset.lines) + 4, 1000)}px`;
    watcher.observe(patch);
  }
}

if (document.getElementById("files")) {
  watch();
  if (form()) list();
  document.addEventListener("shown", watch);
  document.addEventListener("click", ({ target }) => {
    const [rest, number] = [target.closest(".patch .rest"), target.closest(".patch :is(.added, .removed, .same) > :not(:last-child)")];
    if (rest) load(rest.closest(".patch"), rest.dataset.offset);
    else if (number && form()) comment(number.parentNode);
  });
}
