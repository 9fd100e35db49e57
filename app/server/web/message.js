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

export function questionView(message, resend) {
  const edit = button("Edit", () => startEditing(article, message, resend), { className: "edit changes" });
  const article = element(
    "article", { className: "user", ariaLabel: "You" },
    element("div", { className: "content plain", dir: "auto" }, message.content),
    element("div", { className: "actions" }, copyButton(() => message.content), edit),
  );
  return article;
}

export function replyView(message, regenerate) {
  const article = element(
    "article", { className: "assistant", ariaLabel: "Model" },
    element("details", { className: "reasoning" }, element("summary"), element("div", { dir: "auto" })),
    element("div", { className: "content", dir: "auto" }),
    element("p", { className: "error" }),
    element(
      "div", { className: "actions" },
      copyButton(() => message.content),
      button("Regenerate", regenerate, { className: "regenerate changes" }),
      element("span", { className: "totals" }),
    ),
  );
  updateReply(article, message, false);
  return article;
}

export function updateReply(article, message, streaming) {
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
