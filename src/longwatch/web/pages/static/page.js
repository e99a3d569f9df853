// Forms call the API: `action` is the address, `data-method` the method if it is not POST, and a field's
// `data-as` says what its text stands for.

import { answered, call } from "./calls.js";
import { carryOver, sendMessage } from "./composer.js";
import { forgetDrafts, handBack, keepFields } from "./drafts.js";
import { leave, refresh, toEnd } from "./live.js";
import { withComments } from "./review.js";

const READERS = {
  lines: (text) => text.split("\n").map((line) => line.trim()).filter(Boolean),
  ids: (text) => text.split(/[\s,，]+/).filter(Boolean),
  ports: (text) => READERS.ids(text).map((port) => (/^\d+$/.test(port) ? Number(port) : port)),
  off: () => false,
  number: Number,
  figure: (text) => text && Number(text),
  minutes: (text) => (text ? Number(text) * 60 : undefined),
  hours: (text) => Number(text) * 3600,
};

const isOff = (field) => field.disabled || field.form.elements[field.closest("[data-unless]")?.dataset.unless]?.checked;

const isEdited = (field) => field && (field.value !== field.defaultValue || isEdited(field.form.elements[field.dataset.with]));

// An edit sends only what was changed, so that it can't undo a change that was made elsewhere meanwhile.
function fieldsOf(form, button) {
  const body = {};
  const editing = form.dataset.method === "PATCH";
  for (const field of form.elements) {
    const { name, type, value, dataset } = field;
    if (!name || type === "file" || isOff(field) || (type === "submit" && field !== button)) continue;
    if (dataset.as === "flag") {
      if (field.checked || field === button) body[name] = true; // left out, it has its stored default
    } else if (type === "checkbox") {
      if (!editing || field.checked !== field.defaultChecked) body[name] = field.checked;
    } else if (dataset.as === "place") {
      if (value.trim()) body[/^[~.]|\//.test(value.trim()) ? "dir" : "workspace"] = value.trim();
    } else if (editing ? isEdited(field) : value) {
      body[name] = dataset.as ? READERS[dataset.as](value) : value;
    }
  }
  return body;
}

// What was typed while the call was under way is the start of the next message.
function clear(form, sent) {
  const later = sent.map(([field, text]) => [field, field.value.startsWith(text) ? field.value.slice(text.length) : field.value]);
  form.reset();
  for (const [field, text] of later) if (text) field.value = text;
  keepFields(form);
}

document.addEventListener("submit", async (event) => {
  const { target: form, submitter: button } = event;
  if (form.getAttribute("method") === "get") return;
  event.preventDefault();
  const question = button?.dataset.confirm || form.dataset.confirm;
  if (form.ariaBusy || (question && !confirm(question))) return;
  const feedback = form.querySelector(".feedback") ?? document.getElementById("feedback");
  const sent = [...form.querySelectorAll("textarea")].map((field) => [field, field.value]);
  const body = fieldsOf(form, button);
  let commentsSent;
  if (form.id === "comments") [body.text, commentsSent] = withComments(body.text);
  form.ariaBusy = "true";
  tell(feedback, "");
  try {
    const address = button?.getAttribute("formaction") ?? form.getAttribute("action");
    const answer = await (address ? call(form, address, body) : sendMessage(body));
    answered(form);
    commentsSent?.();
    clear(form, sent);
    if (form.id === "logout") await forgetDrafts();
    if (form.dataset.then) {
      const next = form.dataset.then.replace("{id}", answer.id);
      if (!address) carryOver(next);
      return leave(next);
    }
    tell(document.getElementById("feedback"), answer?.warning ?? form.dataset.done ?? "", true);
    if (form.dataset.conversation) toEnd();
    refresh();
  } catch (error) {
    const place = feedback.isConnected ? feedback : document.getElementById("feedback");
    tell(place, error.message);
    if (error.html) place.innerHTML = error.html; // the server's own markup, in which all else is escaped
  } finally {
    form.ariaBusy = null;
  }
});

function tell(feedback, text, good = false) {
  feedback.textContent = text;
  feedback.classList.toggle("good", good);
}

// What a link or the browser's own validation points at may be folded away.
function unfold(element) {
  for (let fold = element?.closest("details"); fold; fold = fold.parentNode.closest("details")) fold.open = true;
}
const unfoldTarget = () => unfold(document.getElementById(location.hash.slice(1)));
unfoldTarget();
addEventListener("hashchange", unfoldTarget);
document.addEventListener("invalid", ({ target }) => unfold(target), true);

// On a phone the present tab may be out of sight.
const tab = document.querySelector(".tabs [aria-current]");
tab?.parentNode.scrollTo(tab.offsetLeft - innerWidth / 2, 0);

document.addEventListener("click", (event) => {
  const { target } = event;
  // By the second click of a double click, another command's "Allow" may be under the pointer.
  if (event.detail > 1 && target.closest("form button")) return event.preventDefault();
  const { preference, value } = target.closest("[data-preference]")?.dataset ?? {};
  if (preference) {
    document.cookie = `longwatch_${preference}=${value}; path=/; max-age=31536000; samesite=lax`;
    if (preference === "language") return location.reload();
    document.documentElement.dataset.theme = value;
    document.querySelector(`.theme.${value}`).focus(); // it takes the place of the one that was pressed
  }
  if (target.id === "feedback") tell(target, "");
  if (target.matches("#draft button")) handBack("");
});

document.addEventListener("keydown", (event) => {
  const { target, key } = event;
  // Safari ends a composition before it reports the Enter that ended it; only the key code tells.
  if (event.isComposing || event.keyCode === 229) return;
  const modified = event.ctrlKey || event.metaKey;
  if (target.matches("textarea, input, select")) {
    const sends = "sends" in target.dataset && !event.shiftKey && matchMedia("(hover: hover)").matches;
    if (key === "Escape") target.blur();
    if (key !== "Enter" || !(modified || sends)) return;
    event.preventDefault();
    target.form?.requestSubmit();
  } else if (!modified && !event.altKey) {
    const wanted = document.querySelector(`[data-key="${CSS.escape(key)}"]`);
    if (!wanted) return;
    event.preventDefault();
    if (wanted.matches("textarea")) wanted.focus();
    else wanted.click();
  }
});
