// The open chat, and the list of saved ones.

import * as api from "./api.js";
import * as chats from "./chats.js";
import { button, byId, element, fitHeight, makeEditor } from "./dom.js";
import { messageView } from "./message.js";
import { hasText, running, saveRunning, stop, stream } from "./replies.js";
import { applyTheme, openSettings, settings, showDefaults, startSettings } from "./settings.js";
import { allSaved, loadDraft, refresh, saveDraft } from "./storage.js";

const NOT_STORED = "This browser could not save everything. If its storage is full, delete some chats before you close this tab.";
const RETRY_MS = 1000, NEAR_END_PX = 48, TITLE_CHARACTERS = 80, REST_PER_DRAW = 4;

const input = byId("input"), list = byId("messages"), scroller = byId("scroller");

let chat; // Its id.
let steps = []; // The branch that is shown, as branchThrough gives it,
let views = []; // and a view of each message.
let problem = "", timer = 0, pause = 0;

const scrollToEnd = () => (scroller.scrollTop = scroller.scrollHeight);

function notify(text) {
  problem = text;
  const notice = allSaved() ? text : `${text} ${NOT_STORED}`.trim();
  if (byId("notice").textContent !== notice) byId("notice").textContent = notice;
}

function showDrawer(open) {
  document.body.classList.toggle("drawer", open);
  byId("menu").ariaExpanded = String(open);
  if (open) byId("new").focus();
}

function showChats() {
  const items = chats.listChats().map(({ id, title: text }) => {
    const title = text.trim().slice(0, TITLE_CHARACTERS);
    const state = { ariaCurrent: String(id === chat), ariaBusy: String(running.has(id)) };
    return element(
      "li", {},
      button(title, () => openChat(id), { className: "title", ...state }),
      button("×", () => removeChat(id, title), { className: "delete", ariaLabel: `Delete ${title}` }),
    );
  });
  // Replacing a button takes its focus, and any click that has begun.
  const shown = [...byId("chats").children];
  const same = shown.length === items.length && shown.every((item, at) => item.isEqualNode(items[at]));
  if (!same) byId("chats").replaceChildren(...items);
}

const actions = {
  edit: (message, content) => answer(message, content),
  regenerate: (message) => answer(message),
  choose(message) {
    show(message.id);
    chats.saveShown(steps.at(-1).message);
  },
};

function updateViews() {
  const follows = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END_PX;
  const { reply } = running.get(chat) ?? {};
  steps.forEach(({ message, versions }, at) => {
    const streaming = message.id === reply?.id;
    views[at].update(streaming ? reply : message, versions, streaming);
  });
  if (follows) scrollToEnd();
  notify(problem);
}

// A reply that takes longer to draw is drawn less often, so that the page still answers to clicks.
function updateSoon() {
  timer ||= setTimeout(requestAnimationFrame, pause, () => {
    const start = performance.now();
    timer = 0;
    updateViews();
    pause = (performance.now() - start) * REST_PER_DRAW;
  });
}

// Views of messages that stay are kept, and with them an edit that is under way.
function show(id = steps.at(-1)?.message.id) {
  steps = chats.branchThrough(chat, id);
  let same = 0;
  while (same < views.length && views[same].id === steps[same]?.message.id) same++;
  views.splice(same).forEach((view) => view.article.remove());
  views.push(...steps.slice(same).map(({ message }) => messageView(message, actions)));
  list.append(...views.slice(same).map((view) => view.article));
  const busy = running.has(chat);
  document.body.classList.toggle("busy", busy);
  byId("send").hidden = busy;
  byId("stop").hidden = !busy;
  updateViews();
  showChats();
}

// On a phone, focus would raise the keyboard over the reply.
function focusInput() {
  if (!matchMedia("(pointer: coarse)").matches) input.focus();
}

const recoverFocus = () => document.activeElement.matches("body, #send, #stop") && focusInput();

// Without an id, or with one that is not saved, it opens a new chat.
function openChat(id) {
  chat = id && chats.branchThrough(id).length ? id : chats.newId();
  history.replaceState(null, "", `#${chat}`);
  steps = [];
  views = [];
  list.replaceChildren();
  show(running.get(chat)?.reply.id);
  scrollToEnd();
  showDrawer(false);
  focusInput();
}

function removeChat(id, title) {
  if (!confirm(`Delete “${title}”?`)) return;
  chats.deleteChat(id);
  stop(id, "deleted");
  if (id === chat) openChat();
  else show();
}

// Streams a reply, after a question if `content` is given. They become a new version of `replaced`
// or, without that, follow the last message.
async function answer(replaced, content) {
  if (running.has(chat)) return;
  const shown = steps.map(({ message }) => message), last = shown.at(-1);
  const before = replaced ? shown.slice(0, shown.findIndex(({ id }) => id === replaced.id)) : shown;
  const hidesReply = shown.slice(before.length).some((message) => message.role !== "user" && hasText(message));
  const add = (fields) => {
    const message = chats.newMessage(chat, before.at(-1)?.id, fields);
    chats.saveMessage(message);
    return message;
  };
  if (content) before.push(add({ role: "user", content }));
  else if (replaced.id === last.id && !hidesReply) chats.removeMessage(last);
  // It is saved as stopped, which it is if the page closes first.
  const reply = add({ role: "assistant", content: "", finish: "stopped" });
  chats.saveShown(hidesReply ? last : reply);

  const streamed = stream(reply, before, updateSoon);
  notify("");
  show(reply.id);
  scrollToEnd();
  recoverFocus();
  byId("status").textContent = "Replying";
  await streamed;
  byId("status").textContent = reply.error ?? reply.content;

  // A reply that never began gives way to the old one. An edit stays, as another version.
  const givesWay = hidesReply && !hasText(reply);
  if (givesWay && !content) chats.removeMessage(reply);
  if (givesWay) notify(reply.error ?? "");
  show(givesWay && reply.chat === chat ? last.id : undefined);
  recoverFocus();
}

async function connect() {
  try {
    const properties = await api.properties(settings().key);
    byId("model").textContent = properties.model_alias;
    showDefaults(properties.default_generation_settings.params);
    notify("");
  } catch (error) {
    notify(error.message);
    if (error.status === 401) openSettings("key");
    if (error.status === 503) setTimeout(connect, RETRY_MS);
  }
}

byId("composer").onsubmit = (event) => {
  event.preventDefault();
  if (running.has(chat) || !input.value.trim()) return;
  answer(null, input.value);
  input.value = "";
  fitHeight(input);
};
input.onkeydown = (event) => {
  if (event.key !== "ArrowUp" || input.value || running.has(chat)) return;
  event.preventDefault();
  [...list.querySelectorAll(".edit")].at(-1)?.click();
};
document.onkeydown = (event) => {
  if (event.key !== "Escape" || byId("settings").open) return;
  if (!document.body.classList.contains("drawer")) return stop(chat);
  showDrawer(false);
  byId("menu").focus();
};
byId("stop").onclick = () => stop(chat);
byId("new").onclick = () => openChat();
byId("menu").onclick = () => showDrawer(true);
byId("scrim").onclick = () => showDrawer(false);
window.onhashchange = () => openChat(location.hash.slice(1));
window.onpagehide = () => {
  saveRunning();
  saveDraft(input.value);
};
window.onbeforeunload = (event) => {
  refresh();
  if (!allSaved()) event.preventDefault();
};
// Another tab changed something, perhaps while this one was frozen in the history.
window.onstorage = window.onpageshow = ({ key }) => {
  refresh(key);
  for (const [id, { reply }] of running) {
    if (!chats.branchThrough(id, reply.parent).some(({ message }) => message.id === reply.parent)) stop(id, "deleted");
  }
  applyTheme();
  show();
};

makeEditor(input);
input.value ||= loadDraft();
fitHeight(input);
startSettings(connect);
openChat(location.hash.slice(1));
connect();
