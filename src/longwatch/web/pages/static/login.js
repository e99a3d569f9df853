// The login's key is kept in this origin's storage. The browser is told it as a password, which it then adds
// to every request for this origin and for no other port, until it is closed.

// Whether the browser is now logged in.
export async function logIn(key = localStorage.getItem("login")) {
  if (!key) return false;
  const request = new XMLHttpRequest(); // fetch can't give the browser a password
  request.open("POST", "/login", true, "owner", key);
  request.setRequestHeader("Longwatch-Key", key);
  await new Promise((done) => {
    request.onloadend = done;
    request.send();
  });
  if (request.status !== 200) return false;
  // A browser that does not remember it must not be sent round in circles.
  return fetch("/api/health").then(({ ok }) => ok, () => false);
}
