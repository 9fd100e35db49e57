// The settings dialog. Its fields are the settings, and each number is named as the API names it.

import { byId } from "./dom.js";
import { read, write } from "./storage.js";

const KEY = "cria.1.settings";

const dialog = byId("settings"), form = dialog.querySelector("form");
const fields = [...form.querySelectorAll("[name]")];
const numbers = fields.filter((field) => field.type === "number");

export const settings = () => read(KEY) ?? {};

export const applyTheme = () => (document.documentElement.dataset.theme = settings().theme ?? "");

export function sampling() {
  const values = settings(), given = numbers.filter(({ name }) => values[name]);
  const entries = given.map(({ name }) => [name, Number(values[name])]);
  return { ...Object.fromEntries(entries), reasoning_effort: values.reasoning_effort || undefined };
}

export function showDefaults(defaults) {
  for (const field of numbers) {
    const value = defaults[field.name];
    if (typeof value === "number" && value >= 0) field.placeholder = Number(value.toPrecision(6));
  }
}

export function openSettings(focused = "system") {
  for (const field of fields) field.value = settings()[field.name] ?? "";
  dialog.showModal();
  form.elements[focused].focus();
}

export function startSettings(changed) {
  applyTheme();
  byId("open-settings").onclick = () => openSettings();
  byId("cancel-settings").onclick = () => dialog.close();
  form.onsubmit = (event) => {
    event.preventDefault();
    write(KEY, Object.fromEntries(new FormData(form)));
    applyTheme();
    dialog.close();
    changed();
  };
}
