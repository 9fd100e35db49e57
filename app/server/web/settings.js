// The settings dialog. Its fields are the settings, and each number is named as the API names it.

import { byId } from "./dom.js";
import { loadSettings, saveSettings } from "./storage.js";

const dialog = byId("settings"), form = dialog.querySelector("form");
const fields = [...form.querySelectorAll("[name]")];
const numbers = fields.filter((field) => field.type === "number");

export let settings = loadSettings();

const applyTheme = () => (document.documentElement.dataset.theme = settings.theme ?? "");

export function sampling() {
  const given = numbers.filter(({ name }) => settings[name]);
  return Object.fromEntries(given.map(({ name }) => [name, Number(settings[name])]));
}

export function showDefaults(defaults) {
  for (const field of numbers) {
    const value = defaults[field.name];
    if (typeof value === "number" && value >= 0) field.placeholder = Number(value.toPrecision(6));
  }
}

export function openSettings(focused = "system") {
  for (const field of fields) field.value = settings[field.name] ?? "";
  dialog.showModal();
  form.elements[focused].focus();
}

// `changed` is told whether the new settings were also stored.
export function startSettings(changed) {
  applyTheme();
  byId("open-settings").onclick = () => openSettings();
  byId("cancel-settings").onclick = () => dialog.close();
  form.onsubmit = (event) => {
    event.preventDefault();
    settings = Object.fromEntries(new FormData(form));
    applyTheme();
    dialog.close();
    changed(saveSettings(settings));
  };
}
