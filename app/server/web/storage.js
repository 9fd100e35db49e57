// The browser's local storage, as records of JSON. One that it has no room for stays in memory, and
// is offered to it again at each later change. Nothing here throws.

function attempt(action, fallback) {
  try {
    return action() ?? fallback;
  } catch {
    return fallback;
  }
}

const records = new Map(), unsaved = new Set();

function load(key) {
  const value = attempt(() => JSON.parse(localStorage.getItem(key)), null);
  if (value === null) records.delete(key);
  else records.set(key, value);
}

function flush() {
  for (const key of unsaved) {
    attempt(() => {
      localStorage.setItem(key, JSON.stringify(records.get(key)));
      unsaved.delete(key);
    });
  }
}

export const read = (key) => records.get(key);
export const keysFrom = (prefix) => [...records.keys()].filter((key) => key.startsWith(prefix));
export const allSaved = () => unsaved.size === 0;

export function write(key, value) {
  records.set(key, value);
  unsaved.add(key);
  flush();
}

export function remove(...keys) {
  for (const key of keys) {
    records.delete(key);
    unsaved.delete(key);
    attempt(() => localStorage.removeItem(key));
  }
  flush();
}

// Reads what other tabs have written under a key or, without one, under all.
export function refresh(key) {
  const keys = key ? [key] : [...records.keys(), ...attempt(() => Object.keys(localStorage), [])];
  keys.filter((name) => name.startsWith("cria.") && !unsaved.has(name)).forEach(load);
  flush();
}

// What is being typed belongs to one tab.
export const loadDraft = () => attempt(() => sessionStorage.getItem("cria.1.draft"), "");
export const saveDraft = (text) => attempt(() => sessionStorage.setItem("cria.1.draft", text));

refresh();
