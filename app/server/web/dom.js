// Making elements. Children that are strings become text, never markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export function button(label, onclick, properties = {}) {
  return element("button", { type: "button", onclick, ...properties }, label);
}

// The clipboard API is missing from pages served over plain HTTP by another machine.
async function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  const focused = document.activeElement;
  const holder = element("textarea", { className: "unseen", value: text });
  document.body.append(holder);
  holder.select();
  const copied = document.execCommand("copy");
  holder.remove();
  focused.focus();
  if (!copied) throw new Error("copying was refused");
}

export function copyButton(getText) {
  const node = button("Copy", async () => {
    node.textContent = await copy(getText()).then(() => "Copied", () => "Not copied");
    setTimeout(() => (node.textContent = "Copy"), 1500);
  }, { className: "copy" });
  return node;
}

export function fitHeight(textarea) {
  textarea.style.height = "auto";
  textarea.style.height = `${textarea.scrollHeight + 2}px`;
}

// Enter submits, except on a touch keyboard, which has no other way to start a line.
export function makeEditor(textarea) {
  textarea.addEventListener("input", () => fitHeight(textarea));
  textarea.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    if (matchMedia("(pointer: coarse)").matches) return;
    event.preventDefault();
    textarea.form.requestSubmit();
  });
}
