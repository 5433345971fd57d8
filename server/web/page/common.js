// Small helpers for all of the page.
export const byId = (id) => document.getElementById(id);

// Strings among the children become text nodes. Nothing on this page is parsed as HTML.
export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

export function button(label, onClick, className = "quiet") {
  const node = Object.assign(element("button", className, label), { type: "button" });
  node.addEventListener("click", onClick);
  return node;
}

// Browsers give navigator.clipboard only to pages from https or localhost, and a server on the
// local network is neither.
function copyText(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  const field = Object.assign(element("textarea", "unseen"), { value: text, readOnly: true });
  document.body.append(field);
  field.select();
  document.execCommand("copy");
  field.remove();
}

export function copyButton(getText) {
  const node = button("Copy", async () => {
    await copyText(getText());
    node.textContent = "Copied";
    setTimeout(() => (node.textContent = "Copy"), 1500);
  });
  return node;
}

// Reading `localStorage` or `sessionStorage` throws where the user has turned site data off. The
// page then works, and remembers nothing.
export function recall(storage, name) {
  try {
    return JSON.parse(window[storage].getItem(`varve.${name}`));
  } catch {
    return null;
  }
}

export function remember(storage, name, value) {
  try {
    window[storage].setItem(`varve.${name}`, JSON.stringify(value));
  } catch {}
}

// fetch() with the API key. An error response throws its message.
export async function call(path, options = {}) {
  const key = byId("key").value.trim();
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  const response = await fetch(path, { ...options, headers });
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  const message = body?.error?.message ?? `HTTP ${response.status}`;
  throw Object.assign(new Error(message), { refusedKey: response.status === 401 ? key : null });
}
