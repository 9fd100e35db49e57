// The open chat, the list of saved ones, and the reply that is streaming.

import * as api from "./api.js";
import { button, byId, element, fitHeight, makeEditor } from "./dom.js";
import { questionView, replyView, updateReply } from "./message.js";
import { openSettings, sampling, settings, showDefaults, startSettings } from "./settings.js";
import { deleteChat, loadChat, loadChats, saveChat } from "./storage.js";

const NOT_STORED = "This browser could not save that. If its storage is full, delete some chats.";
const RETRY_MS = 1000, NEAR_END_PX = 48, TITLE_CHARACTERS = 80;

const input = byId("input"), list = byId("messages"), scroller = byId("scroller");

let chat; // {id, messages}
let running = null; // {chat, controller}, while a reply streams.

const notify = (text) => (byId("notice").textContent = text);
const scrollToEnd = () => (scroller.scrollTop = scroller.scrollHeight);
const stop = () => running?.controller.abort();

function store(which) {
  if (!which.deleted && !saveChat(which)) notify(NOT_STORED);
  showChats();
}

function showDrawer(open) {
  document.body.classList.toggle("drawer", open);
  byId("menu").ariaExpanded = String(open);
  if (open) byId("new").focus();
}

function showChats() {
  byId("chats").replaceChildren(...loadChats().map(({ id, messages }) => {
    const title = messages[0].content.trim().slice(0, TITLE_CHARACTERS);
    return element(
      "li", {},
      button(title, () => openChat(id), { className: "title", ariaCurrent: String(id === chat.id) }),
      button("×", () => removeChat(id, title), { className: "delete", ariaLabel: `Delete ${title}` }),
    );
  }));
}

function showMessages() {
  list.replaceChildren(...chat.messages.map((message, index) =>
    message.role === "user"
      ? questionView(message, (content) => answer(index, { role: "user", content }))
      : replyView(message, () => answer(index))));
  scrollToEnd();
}

function showBusy() {
  document.body.classList.toggle("busy", running !== null);
  byId("send").hidden = running !== null;
  byId("stop").hidden = running === null;
  if (document.activeElement.matches("body, #send, #stop")) focusInput();
}

// On a phone, focus would raise the keyboard over the reply.
function focusInput() {
  if (!matchMedia("(pointer: coarse)").matches) input.focus();
}

// Without an id, or with one that is not saved, it opens a new chat.
function openChat(id) {
  if (!running || id !== running.chat.id) {
    stop();
    chat = loadChat(id) ?? { id: crypto.getRandomValues(new Uint32Array(2)).join("-"), messages: [] };
    history.replaceState(null, "", `#${chat.id}`);
    showMessages();
    showChats();
  }
  showDrawer(false);
  focusInput();
}

function removeChat(id, title) {
  if (!confirm(`Delete “${title}”?`)) return;
  deleteChat(id);
  if (id !== chat.id) return showChats();
  chat.deleted = true;
  openChat();
}

// A question that got no reply joins the next, since many templates insist that roles alternate.
function requestFor(messages) {
  const said = [];
  for (const { role, content, reasoning_content } of messages) {
    if (!content && !reasoning_content) continue;
    if (role === said.at(-1)?.role) said.at(-1).content += `\n\n${content}`;
    else said.push({ role, content, reasoning_content });
  }
  const system = settings.system?.trim() ? [{ role: "system", content: settings.system }] : [];
  return { messages: [...system, ...said], ...sampling() };
}

async function stream(request, reply, article, signal) {
  let frame = 0;
  const draw = (streaming) => {
    const follows = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END_PX;
    cancelAnimationFrame(frame);
    frame = 0;
    updateReply(article, reply, streaming);
    if (follows) scrollToEnd();
  };
  draw(true);
  try {
    for await (const { choices: [choice], timings } of api.complete(request, settings.key, signal)) {
      reply.content += choice?.delta.content ?? "";
      if (choice?.delta.reasoning_content) {
        reply.reasoning_content = (reply.reasoning_content ?? "") + choice.delta.reasoning_content;
      }
      reply.finish = choice?.finish_reason ?? reply.finish;
      reply.timings = timings ?? reply.timings;
      frame ||= requestAnimationFrame(() => draw(true));
    }
  } catch (error) {
    if (!signal.aborted) reply.error = error.message;
  }
  if (reply.error && reply.finish === "stopped") delete reply.finish;
  draw(false);
}

// Keeps the first `kept` messages, adds a question if there is one, and streams the reply.
async function answer(kept, ...question) {
  if (running) return;
  const dropped = chat.messages.length - kept - question.length - 1;
  if (dropped > 0 && !confirm(`This removes the ${dropped} later messages. Go on?`)) return;
  notify("");
  const before = [...chat.messages.slice(0, kept), ...question];
  // It is saved as stopped, which it is if the page closes first.
  const reply = { role: "assistant", content: "", finish: "stopped" };
  chat.messages = [...before, reply];
  running = { chat, controller: new AbortController() };
  store(chat);
  showMessages();
  showBusy();
  byId("status").textContent = "Replying";
  await stream(requestFor(before), reply, list.lastChild, running.controller.signal);
  byId("status").textContent = reply.error ?? reply.content;
  store(running.chat);
  running = null;
  showBusy();
}

async function connect() {
  try {
    const properties = await api.properties(settings.key);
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
  if (running || !input.value.trim()) return;
  answer(chat.messages.length, { role: "user", content: input.value });
  input.value = "";
  fitHeight(input);
};
input.onkeydown = (event) => {
  if (event.key !== "ArrowUp" || input.value || running) return;
  event.preventDefault();
  [...list.querySelectorAll(".edit")].at(-1)?.click();
};
document.onkeydown = (event) => {
  if (event.key !== "Escape" || byId("settings").open) return;
  if (!document.body.classList.contains("drawer")) return stop();
  showDrawer(false);
  byId("menu").focus();
};
byId("stop").onclick = stop;
byId("new").onclick = () => openChat();
byId("menu").onclick = () => showDrawer(true);
byId("scrim").onclick = () => showDrawer(false);
window.onhashchange = () => openChat(location.hash.slice(1));
window.onpagehide = () => running && store(running.chat);
// Another tab changed something, perhaps this chat.
window.onstorage = ({ key }) => {
  const changed = !running && key?.endsWith(chat.id) && loadChat(chat.id);
  if (changed) {
    chat = changed;
    showMessages();
  }
  showChats();
};

makeEditor(input);
startSettings((stored) => connect().then(() => stored || notify(NOT_STORED)));
openChat(location.hash.slice(1));
connect();
