// The system prompt, the sampling fields and the thinking control.
import { byId, recall, remember } from "./common.js";

const dialog = byId("settings");
const form = dialog.querySelector("form");
const fields = [...form.querySelectorAll("[name]")];
let settings = recall("localStorage", "settings") ?? {};

function showSettings() {
  byId("open-settings").classList.toggle("changed", Object.keys(settings).length > 0);
}

// Fields of a request, and `system`.
export function requestSettings() {
  const effort = byId("effort");
  return { ...settings, ...(!effort.hidden && effort.value && { reasoning_effort: effort.value }) };
}

// `props` is the server's /props.
export function showModel(props) {
  byId("effort").hidden = !props.thinking;
  const defaults = props.default_generation_settings.params;
  for (const field of fields.filter(({ name }) => name in defaults)) {
    field.placeholder = Number(defaults[field.name].toPrecision(4));
  }
}

export function startSettings() {
  byId("open-settings").addEventListener("click", () => {
    for (const field of fields) field.value = settings[field.name] ?? "";
    dialog.showModal();
  });
  byId("cancel-settings").addEventListener("click", () => dialog.close());
  form.addEventListener("submit", () => {
    const valueOf = (field) => (field.type === "number" ? field.valueAsNumber : field.value);
    const given = fields.filter((field) => field.value.trim());
    settings = Object.fromEntries(given.map((field) => [field.name, valueOf(field)]));
    remember("localStorage", "settings", settings);
    showSettings();
  });
  addEventListener("storage", () => {
    settings = recall("localStorage", "settings") ?? {};
    showSettings();
  });
  byId("effort").value = recall("localStorage", "effort") ?? "";
  byId("effort").addEventListener("change", ({ target }) => remember("localStorage", "effort", target.value));
  showSettings();
}
