// A model's text as Markdown. It is not trusted: HTML stays text, and an image is only a link.

import { copyButton, element } from "./dom.js";
import { mask, unmask } from "./verbatim.js";

const markdown = window.markdownit?.({ html: false, breaks: true });

if (markdown) {
  markdown.disable("image");
  markdown.validateLink = (url) => /^(https?:\/\/|mailto:)/i.test(url);
  const { normalizeLink, utils } = markdown;
  markdown.normalizeLink = (url) => normalizeLink(utils.unescapeAll(unmask(url)));
  // The page's policy forbids style attributes, which is how tables are aligned.
  const { rules } = markdown.renderer;
  rules.th_open = rules.td_open = (tokens, index) => {
    const side = tokens[index].attrGet("style")?.match(/center|right/);
    return `<${tokens[index].tag}${side ? ` class="align-${side[0]}"` : ""}>`;
  };
}

function frameCode(pre) {
  const language = pre.firstChild.className.replace(/^language-/, "");
  const caption = element("figcaption", {}, element("span", {}, language), copyButton(() => pre.textContent));
  const figure = element("figure", { dir: "ltr" }, caption);
  pre.replaceWith(figure);
  figure.append(pre);
}

// Blocks that have not changed stay as they are, so a selection survives while a reply streams.
export function renderMarkdown(target, text) {
  if (!markdown) {
    target.classList.add("plain");
    target.textContent = text;
    return;
  }
  const fresh = element("div", { innerHTML: unmask(markdown.render(mask(text)), markdown.utils.escapeHtml) });
  fresh.querySelectorAll("pre").forEach(frameCode);
  for (const link of fresh.querySelectorAll("a")) {
    Object.assign(link, { target: "_blank", rel: "noopener noreferrer", title: link.href });
  }
  const shown = [...target.children], blocks = [...fresh.children];
  let same = 0;
  while (same < shown.length && shown[same].isEqualNode(blocks[same])) same++;
  shown.slice(same).forEach((block) => block.remove());
  target.append(...blocks.slice(same));
}
