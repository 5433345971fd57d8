// The worker that runs highlight.js. It answers with text and class names, never with HTML.
import hljs from "./highlight.js";

const ENTITIES = { "&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&#x27;": "'" };

function linesOf(html) {
  const lines = [[]];
  const classes = [];
  for (const [part, opened] of html.matchAll(/<span class="([^"]*)">|<\/span>|\n|[^<\n]+/g)) {
    if (opened !== undefined) classes.push(opened);
    else if (part === "</span>") classes.pop();
    else if (part === "\n") lines.push([]);
    else lines.at(-1).push([classes.at(-1), part.replace(/&[#\w]+;/g, (name) => ENTITIES[name])]);
  }
  return lines.map((line) => JSON.stringify(line));
}

onmessage = ({ data: { code, language } }) => {
  postMessage(hljs.getLanguage(language) ? linesOf(hljs.highlight(language, code, true).value) : null);
};
