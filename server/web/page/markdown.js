// The part of Markdown that answers mostly use. Links, pictures and HTML stay text.
import { element } from "./common.js";

function inline(text) {
  return text.split(/(`[^`\n]+`|\*\*[^*\n]+\*\*)/).map((part, index) => {
    if (index % 2 === 0) return part;
    return part.startsWith("`")
      ? element("code", "", part.slice(1, -1))
      : element("strong", "", part.slice(2, -2));
  });
}

function proseLine(line) {
  const heading = /^#{1,6} (.*)/.exec(line);
  return heading ? element("h3", "", ...inline(heading[1])) : element("p", "", ...inline(line));
}

export function renderMarkdown(text) {
  const nodes = [];
  let fence = null; // of the open code block
  for (const line of text.split(/\r?\n/)) {
    if (fence === null) {
      fence = /^\s*(`{3,})[^`]*$/.exec(line)?.[1] ?? null;
      nodes.push(fence === null ? proseLine(line) : element("pre", ""));
    } else if (line.trim().startsWith(fence)) {
      fence = null;
    } else {
      nodes.at(-1).append(`${line}\n`);
    }
  }
  return nodes;
}
