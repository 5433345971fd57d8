// A block of code, with a copy button. It shows new text at once, and its colours when the worker
// in highlighter.js has them, so that no code can hold up the page.
import { copyButton, element } from "./common.js";

const PATIENCE_MS = 10_000;
const LINES_A_GROUP = 50;
const waiting = new Set();
let worker = null;
let busy = false;

function askWorker(code, language) {
  worker ??= new Worker("highlighter.js", { type: "module" });
  return new Promise((resolve) => {
    const answer = (lines) => {
      clearTimeout(timer);
      resolve(lines);
    };
    const giveUp = () => {
      worker.terminate();
      worker = null;
      answer(null);
    };
    const timer = setTimeout(giveUp, PATIENCE_MS);
    worker.onmessage = ({ data }) => answer(data);
    worker.onerror = giveUp;
    worker.postMessage({ code, language });
  });
}

async function highlightWaiting() {
  if (busy) return;
  busy = true;
  for (const block of waiting) {
    waiting.delete(block);
    const { code, language } = block;
    const started = performance.now();
    const lines = await askWorker(code, language);
    if (lines) block.colour(code, lines);
    else block.failedLanguage = language;
    // A block that is still growing is next again. The model may need the processor.
    const rest = Math.min(4 * (performance.now() - started), 2000);
    if (waiting.has(block)) await new Promise((resolve) => setTimeout(resolve, rest));
  }
  busy = false;
}

export class CodeBlock {
  code = null;
  language = "";
  failedLanguage = "";
  lines = []; // of {node, text, markup}
  label = element("span", "");
  body = element("code", "");
  node = element(
    "figure",
    "code",
    element("figcaption", "", this.label, copyButton(() => this.code)),
    element("pre", "", this.body),
  );

  show(code, language) {
    if (code.endsWith("\n")) code = code.slice(0, -1);
    if (code === this.code && language === this.language) return;
    this.code = code;
    if (language !== this.language) this.label.textContent = this.language = language;
    const texts = code.split("\n");
    texts.forEach((text, index) => {
      const line = this.lines[index] ?? this.addLine();
      if (line.text === text) return;
      if (text.startsWith(line.text)) line.node.append(text.slice(line.text.length));
      else line.node.textContent = text;
      Object.assign(line, { text, markup: null });
    });
    for (const line of this.lines.splice(texts.length)) line.node.remove();
    if (!language || language === this.failedLanguage) return;
    waiting.add(this);
    highlightWaiting();
  }

  // In groups, so that the browser lays out and paints only the group that has changed.
  addLine() {
    if (this.lines.length >= this.body.childElementCount * LINES_A_GROUP) {
      this.body.append(element("div", "lines"));
    }
    const line = { node: element("div", ""), text: "" };
    this.body.children[Math.floor(this.lines.length / LINES_A_GROUP)].append(line.node);
    this.lines.push(line);
    return line;
  }

  // `marked` has, for each line of `code`, the JSON of its [class, text] pairs.
  colour(code, marked) {
    code.split("\n").forEach((text, index) => {
      const line = this.lines[index];
      if (!line?.text.startsWith(text) || line.markup === marked[index]) return;
      line.markup = marked[index];
      line.node.textContent = "";
      for (const [name, part] of JSON.parse(line.markup)) {
        line.node.append(name ? element("span", name, part) : part);
      }
      line.node.append(line.text.slice(text.length));
    });
  }
}
