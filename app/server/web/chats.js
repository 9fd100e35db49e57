// Chats are trees of messages. Each message is a record that only the tab that made it writes, so
// tabs never overwrite each other. The number in a key is the version of its form:
//
//   cria.2.message.CHAT.ID  {chat, id, parent, made, role, content}; message.js has a reply's extras
//   cria.2.shown.CHAT       the id of a message on the branch that was last shown
//   cria.1.chat.CHAT        {changed, messages}: a single branch, which later messages may hang from

import { keysFrom, read, remove, write } from "./storage.js";

const MESSAGE = "cria.2.message.", SHOWN = "cria.2.shown.", BRANCH = "cria.1.chat.";

const keyOf = ({ chat, id }) => `${MESSAGE}${chat}.${id}`;
const isMessage = (message) => typeof message?.content === "string";

export const newId = () => crypto.getRandomValues(new Uint32Array(2)).join("-");
export const newMessage = (chat, parent, fields) => ({ chat, id: newId(), parent, made: Date.now(), ...fields });
export const saveMessage = (message) => write(keyOf(message), { ...message });
export const removeMessage = (message) => remove(keyOf(message));
export const saveShown = ({ chat, id }) => write(SHOWN + chat, id);
export const deleteChat = (chat) => remove(BRANCH + chat, SHOWN + chat, ...keysFrom(`${MESSAGE}${chat}.`));

function branchAt(key) {
  const chat = key.slice(BRANCH.length), { changed = 0, messages } = read(key) ?? {};
  return (Array.isArray(messages) ? messages : []).map((message, index) =>
    ({ ...message, chat, id: index + 1, parent: index, made: changed }));
}

// Oldest first.
function messagesAt(branchKeys, prefix) {
  const messages = [...branchKeys.flatMap(branchAt), ...keysFrom(prefix).map(read)];
  return messages.filter(isMessage).sort((a, b) => a.made - b.made);
}

// Each {id, title}, the latest to grow first.
export function listChats() {
  const chats = Map.groupBy(messagesAt(keysFrom(BRANCH), MESSAGE), (message) => message.chat);
  return [...chats].sort(([, a], [, b]) => b.at(-1).made - a.at(-1).made).map(([id, messages]) =>
    ({ id, title: (messages.findLast((message) => !message.parent) ?? messages[0]).content }));
}

// The branch that passes through the message `id`, and goes on by the newest messages. Each step is
// {message, versions}, where the versions are all that have the same parent, the message included.
export function branchThrough(chat, id = read(SHOWN + chat)) {
  const messages = messagesAt([BRANCH + chat], `${MESSAGE}${chat}.`);
  const named = new Map(messages.map((message) => [message.id, message]));
  const children = Map.groupBy(messages, ({ parent }) => named.get(parent));
  const chosen = new Set();
  for (let at = named.get(id); at && !chosen.has(at); at = named.get(at.parent)) chosen.add(at);

  const steps = [];
  for (let versions; (versions = children.get(steps.at(-1)?.message));) {
    steps.push({ message: versions.find((message) => chosen.has(message)) ?? versions.at(-1), versions });
  }
  return steps;
}
