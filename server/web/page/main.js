// Picks the tab from the address, and follows the server's health.
import { openChat, startChat } from "./chat.js";
import { byId, call, recall, remember } from "./common.js";
import { showProblem, startMonitor, updateMonitor } from "./monitor.js";
import { startPictures } from "./pictures.js";
import { showModel, startSettings } from "./settings.js";

let described = null; // the model whose /props have been read
let refusedKey = null; // the server logs each try, so it gets no second

// "#monitor", "#chat", or "#chat/ID".
function showTab() {
  const [name, id] = location.hash.slice(1).split("/");
  const tab = name === "monitor" ? name : "chat";
  for (const main of document.querySelectorAll("main")) {
    main.hidden = main.id !== tab;
    byId(`${main.id}-link`).ariaCurrent = main.hidden ? null : "page";
  }
  byId("menu").disabled = tab !== "chat";
  if (tab === "chat") openChat(id);
}

function showStatus(text, good) {
  byId("status").textContent = text;
  byId("status").className = good ? "good" : "bad";
}

function showLoading(loading) {
  byId("loading").hidden = !loading;
  if (!loading) return;
  const [bar, text] = byId("loading").children;
  const seconds = Math.ceil(loading.remaining_s);
  const left = `, about ${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")} left`;
  bar.value = loading.fraction;
  text.textContent = `Loading the model: ${Math.floor(100 * loading.fraction)}%${seconds ? left : ""}`;
}

async function readDetails(health) {
  const key = byId("key").value.trim();
  if (health.api_key && !key) throw new Error("Enter the API key above.");
  byId("key").ariaInvalid = key === refusedKey;
  if (key === refusedKey) throw new Error("The server has refused this API key.");
  if (described !== health.model) showModel(await (await call("props")).json());
  described = health.model;
  if (!byId("monitor").hidden) await updateMonitor();
}

async function refresh() {
  try {
    const response = await fetch("health");
    const health = await response.json();
    showStatus(health.status, response.ok);
    showLoading(health.loading);
    byId("model").textContent = byId("model").title = health.model ?? "";
    byId("attach").hidden = !health.images;
    byId("key").hidden = !health.api_key;
    await readDetails(health).catch((error) => {
      refusedKey = error.refusedKey ?? refusedKey;
      showProblem(error);
    });
  } catch {
    showStatus("unreachable", false);
    showLoading(null);
    described = refusedKey = null;
  }
}

async function poll() {
  await refresh();
  setTimeout(poll, 1000);
}

byId("key").value = recall("sessionStorage", "key") ?? "";
byId("key").addEventListener("change", ({ target }) => {
  remember("sessionStorage", "key", target.value);
  refresh();
});
addEventListener("hashchange", () => {
  showTab();
  refresh();
});
startChat();
startSettings();
startPictures();
startMonitor();
showTab();
poll();
