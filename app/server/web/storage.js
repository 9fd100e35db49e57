// Chats and settings in the browser's local storage. Each chat has a key of its own, so that tabs
// with different chats never overwrite each other. Reading never throws; writing says if it worked.

const CHAT = "cria.1.chat.", SETTINGS = "cria.1.settings";

function attempt(action, fallback) {
  try {
    return action() ?? fallback;
  } catch {
    return fallback;
  }
}

const read = (key) => attempt(() => JSON.parse(localStorage.getItem(key)), null);

function write(key, value) {
  return attempt(() => {
    localStorage.setItem(key, JSON.stringify(value));
    return true;
  }, false);
}

const isChat = (chat) =>
  Array.isArray(chat?.messages) && chat.messages.length > 0 &&
  chat.messages.every((message) => typeof message?.content === "string");

// Newest first.
export function loadChats() {
  const keys = attempt(() => Object.keys(localStorage), []).filter((key) => key.startsWith(CHAT));
  return keys.map(read).filter(isChat).sort((a, b) => b.changed - a.changed);
}

export function loadChat(id) {
  const chat = read(CHAT + id);
  return isChat(chat) ? chat : null;
}

export const saveChat = (chat) => write(CHAT + chat.id, { ...chat, changed: Date.now() });
export const deleteChat = (id) => attempt(() => localStorage.removeItem(CHAT + id));
export const loadSettings = () => read(SETTINGS) ?? {};
export const saveSettings = (settings) => write(SETTINGS, settings);
