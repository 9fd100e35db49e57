// Hides from Markdown what a model means literally: mathematics, and the backslashes of paths. Each
// such stretch becomes one opaque word, and is put back afterwards, so code is none the worse.

const { raw } = String;

// No formula holds a backtick, so none reaches into code or out of it.
const BODY = "[^`]{1,4000}?";
const LITERAL = new RegExp([
  raw`\\\[${BODY}\\\]`,
  raw`\\\(${BODY}\\\)`,
  raw`\\begin\{(?<name>[\w*]+)\}${BODY}\\end\{\k<name>\}`,
  // Dollars are also money: "$5 or $6", "Cost ($)", and a table's "| $$ |".
  raw`(?<!\$)\$\$(?!\$| +\|)${BODY}\$\$`,
  raw`(?<![\w$])\$(?![\s)])[^$\x60\n]+(?<![\s(])\$(?![\w$])`,
  // The only escapes that Markdown keeps: \*words\*, a lone \*, and \| in a table.
  raw`(?<escape>(?<!\S)(?<sign>(?:\\[*_\x60]){1,3})(?:[^\\\n]*\k<sign>|(?!\S))|\\(?=\|)(?<=^ {0,8}\|.{0,1000})\|)`,
  raw`\\(?=\*\*(?![\w\\]))`, // The end of a folder's name in bold.
  raw`\\(?:\w+|[^\s\x60])?`,
  raw`(?<=[\w)])\*(?=[\w(])|(?<=\w)\*\*(?=\d)`, // Products and powers.
  "\uE000", // Which is how our words begin.
].join("|"), "gm");

const hide = (text) => `\uE000${text.split("").map((unit) => unit.charCodeAt(0)).join("x")}\uE001`;

export function mask(text) {
  return text.replace(LITERAL, (found, _name, escape, _sign, at) => {
    if (escape) return found;
    // Line ends stay, with the margins that keep a formula in its list or quotation.
    const quoted = found.includes("\n") && /^ *>/.test(text.slice(text.lastIndexOf("\n", at) + 1, at));
    return found.replace(quoted ? /[^\s>].*/g : /\S.*/g, hide);
  });
}

export function unmask(text, encode = String) {
  return text.replace(/\uE000([\dx]+)\uE001/g, (_word, units) =>
    encode(units.split("x").map((unit) => String.fromCharCode(unit)).join("")));
}
