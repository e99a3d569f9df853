// What is typed into a form, or attached to it, outlives a reload until it has been sent.
// Text is kept for this tab only. Files don't fit there, so they are in a database, for a week at most.

const WEEK = 7 * 86_400_000;
const UNKEPT = ["hidden", "password", "file", "submit", "button", "fieldset", "output"];

const nameOf = (form, path) => `draft ${path} ${form.getAttribute("id") ?? form.getAttribute("action")}`;
const isTick = (field) => field.type === "checkbox" || field.type === "radio";
const keyOf = (field) => (isTick(field) ? `${field.name}=${field.value}` : field.name);
export const randomKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

// A draft has `fields`, `files`, and the `keys` of calls that have had no answer.
export function draftOf(form, path = location.pathname) {
  return JSON.parse(sessionStorage.getItem(nameOf(form, path)) ?? "{}");
}

export function keep(form, changes, path = location.pathname) {
  try {
    sessionStorage.setItem(nameOf(form, path), JSON.stringify({ ...draftOf(form, path), ...changes }));
  } catch {
    // There is no room. The form itself still has it.
  }
}

export function keepFields(form) {
  const fields = {};
  for (const field of form.elements) {
    if (!field.name || UNKEPT.includes(field.type)) continue;
    if (field.options) {
      if (field.selectedIndex !== Math.max(0, [...field.options].findIndex((o) => o.defaultSelected))) fields[field.name] = field.value;
    } else if (isTick(field)) {
      if (field.checked !== field.defaultChecked) fields[keyOf(field)] = field.checked;
    } else if (field.value !== field.defaultValue) fields[field.name] = field.value;
  }
  keep(form, { fields });
}

// The draft of a form that has gone must not fill the next one of its name.
export const forget = (form) => sessionStorage.removeItem(nameOf(form, location.pathname));

// Text whose form has gone is shown until it is closed. With no text, that closes it.
export function handBack(text) {
  const box = document.getElementById("draft");
  const field = box.querySelector("textarea");
  field.value = text ? `${field.value}${text.trimEnd()}\n` : "";
  box.hidden = !text;
  keep(box, { text: field.value }, "");
}

function restore(form) {
  const { fields = {} } = draftOf(form);
  for (const field of form.elements) {
    if (!field.name || !Object.hasOwn(fields, keyOf(field))) continue;
    field[isTick(field) ? "checked" : "value"] = fields[keyOf(field)];
    for (let fold = field.closest("details"); fold; fold = fold.parentNode.closest("details")) fold.open = true;
  }
}

const settled = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

// Without the database, as in some private windows, a file lasts as long as the page does.
export async function inFileStore(use) {
  try {
    const opening = indexedDB.open("drafts");
    opening.onupgradeneeded = () => opening.result.createObjectStore("files");
    const store = (await settled(opening)).transaction("files", "readwrite").objectStore("files");
    store.delete(IDBKeyRange.upperBound([Date.now() - WEEK])); // a key begins with its time
    return await settled(use(store));
  } catch {
    return undefined;
  }
}

export async function forgetDrafts() {
  sessionStorage.clear();
  await inFileStore((store) => store.clear());
}

for (const form of document.querySelectorAll("form[method=post]")) restore(form);
for (const box of document.querySelectorAll("#draft")) handBack(draftOf(box, "").text);
document.addEventListener("input", ({ target: { form } }) => {
  if (form?.getAttribute("method") !== "post") return;
  keepFields(form);
  if (!form.ariaBusy) keep(form, { keys: {} }); // the same words, typed anew, are a new message
});
