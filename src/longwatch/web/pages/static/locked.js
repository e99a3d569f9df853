// A login link brings a key. A browser that was closed has one still, and only needs telling again.

import { logIn } from "./login.js";

const page = document.getElementById("locked");
const { key } = page.dataset;
try {
  if (key) localStorage.setItem("login", key);
  if (!(await logIn())) page.classList.remove("trying");
  else if (key) location.replace("/");
  else location.reload();
} catch {
  page.classList.remove("trying"); // it may keep no site data
}
