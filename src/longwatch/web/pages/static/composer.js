// The message box of a conversation, and its files.

import { call } from "./calls.js";
import { draftOf, inFileStore, keep, randomKey } from "./drafts.js";

const composer = document.getElementById("composer");
// Each has a `key`, a `name` and, by conversation, the id of its upload, so that a retry is the same message.
let attached = (composer && draftOf(composer).files) || [];
const contents = new Map();

function show() {
  keep(composer, { files: attached });
  composer.querySelector(".chosen").textContent = attached.map(({ name }) => name).join(", ");
}

function attach(files) {
  for (const file of files) {
    const key = [Date.now(), randomKey()];
    contents.set(String(key), file);
    inFileStore((store) => store.put(file, key));
    attached.push({ key, name: file.name, uploads: {} });
  }
  show();
}

function detach(files) {
  attached = attached.filter((file) => !files.includes(file));
  for (const { key } of files) inFileStore((store) => store.delete(key));
  show();
}

async function upload(file, conversation) {
  const content = contents.get(String(file.key)) ?? (await inFileStore((store) => store.get(file.key)));
  if (!content) throw new Error(`${file.name}: ${composer.querySelector(".chosen").dataset.lost}`);
  const address = `/api/conversations/${conversation}/attachments?name=${encodeURIComponent(file.name)}`;
  return (await call(composer, address, content)).id;
}

// A message may need a conversation first. While the agent waits for an answer, what is typed is that answer.
export async function sendMessage({ text = "", steer, queue, ...place }) {
  const [files, question] = [[...attached], !queue && text.trim() && composer.dataset.question];
  if (!text.trim() && !files.length) throw new Error(document.body.dataset.empty);
  const id = composer.dataset.conversation ?? (await call(composer, "/api/conversations", place)).id;
  const attachments = [];
  for (const file of files) {
    attachments.push((file.uploads[id] ??= await upload(file, id)));
    show();
  }
  const send = (message) => call(composer, `/api/conversations/${id}/messages`, { attachments, ...message });
  if (!question) await send({ text, steer });
  else if (files.length) await send({ steer: true });
  if (question) await call(composer, `/api/approvals/${question}/answer`, { answer: text });
  detach(files);
  return { id };
}

// What was added while a first message was on its way goes along to the new conversation's page.
export function carryOver(path) {
  keep(composer, { fields: { text: composer.elements.text.value }, files: attached }, path);
  keep(composer, { fields: {}, files: [] });
}

function take(event, files) {
  if (!files.length) return;
  event.preventDefault();
  attach(files);
}

if (composer) {
  show();
  document.addEventListener("paste", (event) => event.clipboardData.getData("text") || take(event, event.clipboardData.files));
  // Otherwise a file dropped beside the message box would be opened in place of the page.
  document.addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
  document.addEventListener("drop", (event) => take(event, event.dataTransfer.files));
  composer.addEventListener("change", ({ target }) => {
    if (target.type !== "file") return;
    attach(target.files);
    target.value = "";
  });
  composer.addEventListener("click", ({ target }) => {
    if (target.id !== "detach") return;
    detach(attached);
    composer.elements.text.focus();
  });
}
