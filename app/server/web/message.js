// How one message looks. A message is {role, content}; a reply may add reasoning_content, timings,
// finish and error.

import { button, copyButton, element, fitHeight, makeEditor } from "./dom.js";
import { renderMarkdown } from "./markdown.js";

const ENDINGS = { length: "cut short by a length limit", stopped: "stopped" };

function describeTotals({ timings, finish }) {
  const parts = [];
  if (timings) {
    const { predicted_n: made, predicted_per_second: speed, cache_n: cached, prompt_n: read } = timings;
    parts.push(made === 1 ? "1 token" : `${made} tokens`);
    if (speed > 0) parts.push(`${speed.toFixed(1)} tokens/s`);
    parts.push(`${cached} of ${cached + read} prompt tokens cached`);
  }
  if (finish in ENDINGS) parts.push(ENDINGS[finish]);
  return parts.join(" · ");
}

function startEditing(article, message, resend) {
  const shown = [...article.children];
  const textarea = element("textarea", { value: message.content, rows: 1, dir: "auto", ariaLabel: "Edit the message" });
  const cancel = () => {
    article.replaceChildren(...shown);
    article.querySelector(".edit").focus();
  };
  const onsubmit = (event) => {
    event.preventDefault();
    if (textarea.value.trim()) resend(textarea.value);
  };
  const onkeydown = (event) => {
    if (event.key === "Escape") cancel();
  };
  const buttons = [button("Cancel", cancel), element("button", { className: "primary" }, "Send")];
  article.replaceChildren(
    element("form", { onsubmit, onkeydown }, textarea, element("div", { className: "buttons" }, ...buttons)),
  );
  makeEditor(textarea);
  fitHeight(textarea);
  textarea.focus();
}

// "‹ 2/3 ›", for a message that was edited or regenerated.
function versionsView(id, choose) {
  let previous, next;
  const go = (label, message) => {
    choose(message);
    document.querySelector(`[data-id="${message.id}"] [aria-label="${label}"]:enabled`)?.focus({ preventScroll: true });
  };
  const arrow = (text, ariaLabel, target) => button(text, () => go(ariaLabel, target()), { ariaLabel });
  const back = arrow("‹", "Previous version", () => previous), forth = arrow("›", "Next version", () => next);
  const count = element("span"), node = element("span", { className: "versions changes" }, back, count, forth);
  node.dataset.id = id;
  const update = (versions) => {
    const at = versions.findIndex((version) => version.id === id);
    [previous, next] = [versions[at - 1], versions[at + 1]];
    back.disabled = !previous;
    forth.disabled = !next;
    count.textContent = `${at + 1}/${versions.length}`;
    node.hidden = versions.length === 1;
  };
  return { node, update };
}

function questionArticle(message, versions, actions) {
  const resend = (content) => actions.edit(message, content);
  const edit = button("Edit", () => startEditing(article, message, resend), { className: "edit changes" });
  const article = element(
    "article", { className: "user", ariaLabel: "You" },
    element("div", { className: "content plain", dir: "auto" }, message.content),
    element("div", { className: "actions" }, versions, copyButton(() => message.content), edit),
  );
  return article;
}

function replyArticle(getMessage, versions, actions) {
  return element(
    "article", { className: "assistant", ariaLabel: "Model" },
    element("details", { className: "reasoning" }, element("summary"), element("div", { dir: "auto" })),
    element("div", { className: "content", dir: "auto" }),
    element("p", { className: "error" }),
    element(
      "div", { className: "actions" },
      versions,
      copyButton(() => getMessage().content),
      button("Regenerate", () => actions.regenerate(getMessage()), { className: "regenerate changes" }),
      element("span", { className: "totals" }),
    ),
  );
}

function updateReply(article, message, streaming) {
  const [reasoning, content, error, actions] = article.children;
  article.ariaBusy = String(streaming);
  reasoning.hidden = !message.reasoning_content;
  reasoning.firstChild.textContent = streaming && !message.content ? "Thinking…" : "Reasoning";
  reasoning.lastChild.textContent = message.reasoning_content?.trim();
  renderMarkdown(content, message.content);
  error.hidden = !message.error;
  error.textContent = message.error;
  actions.lastChild.textContent = streaming ? "" : describeTotals(message);
}

// It is blank until its first `update`. `actions` has edit, regenerate and choose.
export function messageView(first, actions) {
  const versions = versionsView(first.id, actions.choose), isReply = first.role !== "user";
  let drawn = null;
  const article = isReply
    ? replyArticle(() => drawn, versions.node, actions)
    : questionArticle(first, versions.node, actions);
  const update = (message, siblings, streaming) => {
    versions.update(siblings);
    if (isReply && (streaming || message !== drawn)) updateReply(article, message, streaming);
    drawn = message;
  };
  return { id: first.id, article, update };
}
