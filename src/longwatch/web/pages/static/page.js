// Forms call the API: `action` is the address, `data-method` the method if it is not POST, and a field's
// `data-as` says what its text stands for.

import { refresh, toEnd } from "./live.js";

const words = document.body.dataset;

const READERS = {
  lines: (text) => text.split("\n").map((line) => line.trim()).filter(Boolean),
  ids: (text) => text.split(/[\s,，]+/).filter(Boolean),
  ports: (text) => READERS.ids(text).map((port) => (/^\d+$/.test(port) ? Number(port) : port)),
  off: () => false,
  number: Number,
  minutes: (text) => Number(text) * 60,
  hours: (text) => Number(text) * 3600,
};

const isOff = (field) => field.disabled || field.form.elements[field.closest("[data-unless]")?.dataset.unless]?.checked;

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
    } else if (editing ? value !== field.defaultValue : value) {
      body[name] = READERS[dataset.as]?.(value) ?? value;
    }
  }
  return body;
}

// Until a form has had its answer its calls keep their keys, so that pressing again can't do anything twice.
const unanswered = new WeakMap();

async function call(form, address, body) {
  const method = form.dataset.method ?? "POST";
  const [keys, upload] = [unanswered.get(form) ?? new Map(), body instanceof File];
  const attempt = `${address} ${upload ? [body.size, body.lastModified] : JSON.stringify(body)}`;
  if (!keys.has(attempt)) keys.set(attempt, crypto.getRandomValues(new Uint32Array(4)).join("-"));
  unanswered.set(form, keys);
  const headers = { "Idempotency-Key": keys.get(attempt), "Longwatch-Language": document.documentElement.lang };
  if (!upload) headers["Content-Type"] = "application/json";
  let response, answer;
  try {
    response = await fetch(address, { method, headers, body: upload ? body : JSON.stringify(body) });
    answer = await response.json();
  } catch {
    throw new Error(words.unreachable);
  }
  if (!response.ok) throw Object.assign(new Error(answer.error.message), { html: answer.html });
  return answer;
}

// A message may need a conversation first, and its files uploaded.
async function sendMessage(form, { text = "", steer, ...place }) {
  const files = form.elements.files.files;
  if (!text.trim() && !files.length) throw new Error(words.empty);
  const id = form.dataset.conversation ?? (await call(form, "/api/conversations", place)).id;
  const attachments = [];
  for (const file of files) {
    const address = `/api/conversations/${id}/attachments?name=${encodeURIComponent(file.name)}`;
    attachments.push((await call(form, address, file)).id);
  }
  await call(form, `/api/conversations/${id}/messages`, { text, attachments, steer });
  return { id };
}

// What was typed while the call was under way is the start of the next message.
function clear(form, sent) {
  const later = sent.map(([field, text]) => [field, field.value.startsWith(text) ? field.value.slice(text.length) : field.value]);
  form.reset();
  for (const [field, text] of later) if (text) field.value = text;
  showFiles(form);
}

document.addEventListener("submit", async (event) => {
  const { target: form, submitter: button } = event;
  event.preventDefault();
  const question = button?.dataset.confirm || form.dataset.confirm;
  if (form.ariaBusy || (question && !confirm(question))) return;
  const feedback = form.querySelector(".feedback") ?? document.getElementById("feedback");
  const sent = [...form.querySelectorAll("textarea")].map((field) => [field, field.value]);
  const body = fieldsOf(form, button);
  form.ariaBusy = "true";
  tell(feedback, "");
  try {
    const address = button?.getAttribute("formaction") ?? form.getAttribute("action");
    const answer = await (address ? call(form, address, body) : sendMessage(form, body));
    unanswered.delete(form);
    if (form.dataset.then) return location.assign(form.dataset.then.replace("{id}", answer.id));
    clear(form, sent);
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

function showFiles(form) {
  const list = form.querySelector(".chosen");
  if (list) list.textContent = [...form.elements.files.files].map((file) => file.name).join(", ");
}

function attach(event, files) {
  const input = document.querySelector("#composer [type=file]");
  if (!input || !files.length) return;
  event.preventDefault();
  const all = new DataTransfer();
  for (const file of [...input.files, ...files]) all.items.add(file);
  input.files = all.files;
  showFiles(input.form);
}

document.addEventListener("paste", (event) => event.clipboardData.getData("text") || attach(event, event.clipboardData.files));
// Otherwise a file dropped beside the message box would be opened in place of the page, and the draft lost.
document.addEventListener("dragover", (event) => {
  if (event.dataTransfer.types.includes("Files") && document.getElementById("composer")) event.preventDefault();
});
document.addEventListener("drop", (event) => attach(event, event.dataTransfer.files));

document.addEventListener("change", ({ target }) => target.type === "file" && showFiles(target.form));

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
  if (target.id === "detach") {
    target.form.elements.files.value = "";
    showFiles(target.form);
    target.form.elements.text.focus();
  }
  if (target.id === "feedback") tell(target, "");
  if (target.matches("#draft button")) {
    target.parentNode.hidden = true;
    target.parentNode.querySelector("textarea").value = "";
  }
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
