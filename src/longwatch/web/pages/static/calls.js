// A form's calls to the API. Until the form has had its answer they keep their keys, even across a reload,
// so that pressing again can't do anything twice.

import { draftOf, keep, randomKey } from "./drafts.js";

const unanswered = new WeakMap();

export async function call(form, address, body) {
  const method = form.dataset.method ?? "POST";
  const [keys, upload] = [unanswered.get(form) ?? draftOf(form).keys ?? {}, body instanceof Blob];
  const headers = { "Longwatch-Language": document.documentElement.lang };
  if (!upload) {
    headers["Idempotency-Key"] = keys[`${address} ${JSON.stringify(body)}`] ??= randomKey();
    headers["Content-Type"] = "application/json";
    unanswered.set(form, keys);
    keep(form, { keys });
  }
  let response, answer;
  try {
    response = await fetch(address, { method, headers, body: upload ? body : JSON.stringify(body) });
    answer = await response.json();
  } catch {
    throw new Error(document.body.dataset.unreachable);
  }
  if (!response.ok) throw Object.assign(new Error(answer.error.message), { html: answer.html });
  return answer;
}

export function answered(form) {
  unanswered.delete(form);
  keep(form, { keys: {} });
}
