// Draws Markdown that is still growing. markdown-it parses it, and its tokens become elements here,
// so that a redraw touches only what has changed. HTML stays text, and a picture becomes a link.
import { CodeBlock } from "./code.js";
import { element } from "./common.js";
import MarkdownIt from "./markdown-it.js";

const parser = new MarkdownIt({ html: false, linkify: true });
parser.linkify.set({ fuzzyLink: false }); // "main.py" is no address
parser.validateLink = (address) => /^(https?:\/\/|mailto:)/i.test(address);
parser.normalizeLink = parser.normalizeLinkText = (address) => address;

// markdown-it takes quadratic time on some texts. A paragraph this long is not prose anyway.
const LONGEST_FORMATTED = 10_000;

function link(address, ...children) {
  const attributes = { href: address, title: address, target: "_blank", rel: "noreferrer" };
  return Object.assign(element("a", "", ...children), attributes);
}

function inlineNode(token) {
  if (token.type === "link_open") return link(token.attrGet("href"));
  if (token.type === "image") return link(token.attrGet("src"), `[picture: ${token.content}]`);
  if (token.type === "code_inline") return element("code", "", token.content);
  return token.tag ? element(token.tag, "") : token.content;
}

function inlineNodes(text, env) {
  if (text.length > LONGEST_FORMATTED) return element("span", "plain", text);
  const open = [document.createDocumentFragment()];
  for (const token of parser.parseInline(text, env)[0].children) {
    if (token.nesting < 0) {
      open.pop();
      continue;
    }
    const node = inlineNode(token);
    open.at(-1).append(node);
    if (token.nesting > 0) open.push(node);
  }
  return open[0];
}

// Blocks as a tree of {token, blocks}. A paragraph, a heading or a cell also has its `text`.
function parseBlocks(text, env) {
  const tokens = [];
  parser.block.parse(text, parser, env, tokens);
  const open = [{ blocks: [] }];
  for (const token of tokens) {
    if (token.nesting < 0) {
      open.pop();
    } else if (token.type === "inline") {
      open.at(-1).text = token.content;
    } else {
      const block = { token, blocks: [], kind: `${token.tag} ${token.attrs} ${token.hidden}` };
      open.at(-1).blocks.push(block);
      if (token.nesting > 0) open.push(block);
    }
  }
  return open[0].blocks;
}

function createView({ token, kind }) {
  if (token.tag === "code") return Object.assign(new CodeBlock(), { kind });
  const node = element(token.tag, token.hidden ? "tight" : "");
  if (token.attrGet("start") !== null) node.start = token.attrGet("start");
  if (token.attrGet("style")) node.style.cssText = token.attrGet("style"); // a column's alignment
  return { node, kind, views: [] };
}

// Makes the views of `parent`, from `first` on, show `blocks`.
function patch(parent, first, blocks, env) {
  blocks.forEach((block, index) => {
    let view = parent.views[first + index];
    if (view?.kind !== block.kind) {
      const old = view;
      view = parent.views[first + index] = createView(block);
      if (old) old.node.replaceWith(view.node);
      else parent.node.append(view.node);
    }
    if (view instanceof CodeBlock) {
      view.show(block.token.content, block.token.info.trim().split(/\s/)[0]);
    } else if (block.text === undefined) {
      patch(view, 0, block.blocks, env);
    } else if (view.text !== block.text || (env.redrawLinks && block.text.includes("["))) {
      view.text = block.text;
      view.node.replaceChildren(inlineNodes(block.text, env));
    }
  });
  for (const view of parent.views.splice(first + blocks.length)) view.node.remove();
}

function offsetOfLine(text, line) {
  let offset = 0;
  while (line-- > 0) offset = text.indexOf("\n", offset) + 1;
  return offset;
}

export class MarkdownView {
  node = element("div", "markdown");
  views = [];
  // Further text can change the last two blocks. Those before them are not parsed again.
  settledBlocks = 0;
  settledLength = 0;

  // Each text begins with the one before. A link may be defined after its use, so the whole text is
  // read once more when it is complete.
  show(text, complete) {
    if (complete) this.settledBlocks = this.settledLength = 0;
    const rest = text.replace(/\r\n?/g, "\n").slice(this.settledLength);
    const env = {};
    const blocks = parseBlocks(rest, env);
    env.redrawLinks = complete && env.references;
    patch(this, this.settledBlocks, blocks, env);
    if (blocks.length <= 2) return;
    this.settledBlocks += blocks.length - 2;
    this.settledLength += offsetOfLine(rest, blocks.at(-2).token.map[0]);
  }
}
