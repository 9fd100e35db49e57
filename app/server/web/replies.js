// Replies that are streaming, one to a chat at most. They are saved as they grow, whichever chat is
// open.

import * as api from "./api.js";
import { removeMessage, saveMessage, saveShown } from "./chats.js";
import { sampling, settings } from "./settings.js";

const SAVE_MS = 1000;

export const running = new Map(); // From a chat's id to {reply, controller}.

export const hasText = (message) => Boolean(message.content || message.reasoning_content);

// A question that got no reply joins the next, since many templates insist that roles alternate.
function requestFor(messages) {
  const said = [], { system } = settings();
  for (const { role, content, reasoning_content } of messages.filter(hasText)) {
    if (role === said.at(-1)?.role) said.at(-1).content += `\n\n${content}`;
    else said.push({ role, content, reasoning_content });
  }
  if (system?.trim()) said.unshift({ role: "system", content: system });
  return { messages: said, ...sampling() };
}

function extend(reply, { choices: [choice], timings }) {
  reply.content += choice?.delta.content ?? "";
  if (choice?.delta.reasoning_content) {
    reply.reasoning_content = (reply.reasoning_content ?? "") + choice.delta.reasoning_content;
  }
  reply.finish = choice?.finish_reason ?? reply.finish;
  reply.timings = timings ?? reply.timings;
}

// Fills in the reply to `messages`, calling `grew` on the way. It never throws.
export async function stream(reply, messages, grew) {
  const controller = new AbortController();
  running.set(reply.chat, { reply, controller });
  const saving = setInterval(() => saveMessage(reply), SAVE_MS);
  try {
    for await (const chunk of api.complete(requestFor(messages), settings().key, controller.signal)) {
      const hadText = hasText(reply);
      extend(reply, chunk);
      if (!hadText && hasText(reply)) {
        saveMessage(reply);
        saveShown(reply);
      }
      grew();
    }
  } catch (error) {
    if (!controller.signal.aborted) reply.error = error.message;
  }
  if (reply.error && reply.finish === "stopped") delete reply.finish;
  clearInterval(saving);
  running.delete(reply.chat);
  if (controller.signal.reason === "deleted") removeMessage(reply);
  else saveMessage(reply);
}

// With the reason "deleted", the reply is not kept.
export const stop = (chat, reason) => running.get(chat)?.controller.abort(reason);
export const saveRunning = () => running.forEach(({ reply }) => saveMessage(reply));
