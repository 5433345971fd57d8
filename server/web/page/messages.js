// How one message looks. chat.js says what its buttons do.
import { button, copyButton, element } from "./common.js";
import { MarkdownView } from "./markdown.js";
import { thumbnail } from "./pictures.js";

export const sendsMessage = (event) =>
  event.key === "Enter" && !event.shiftKey && !event.isComposing && !matchMedia("(pointer: coarse)").matches;

// "‹ 2 / 3 ›", if the message has been edited or regenerated.
function versionPicker({ versions, index, choose }) {
  if (versions.length < 2) return "";
  const place = versions.indexOf(index);
  const step = (label, ariaLabel, to) =>
    Object.assign(button(label, () => choose(versions[to])), { ariaLabel, disabled: !(to in versions) });
  const back = step("‹", "Previous version", place - 1);
  const forth = step("›", "Next version", place + 1);
  return element("span", "versions", back, `${place + 1} / ${versions.length}`, forth);
}

export class QuestionView {
  node = element("article", "user");

  constructor(message, actions) {
    const text = element("div", "bubble", ...message.pictures.map(thumbnail), message.content);
    const edit = button("Edit", () => this.edit(message.content, actions.edit), "quiet changes");
    this.parts = [text, element("footer", "", versionPicker(actions), copyButton(() => message.content), edit)];
    this.node.append(...this.parts);
  }

  edit(value, send) {
    const field = Object.assign(element("textarea", ""), { value, rows: 4, ariaLabel: "Your message" });
    const cancel = () => this.node.replaceChildren(...this.parts);
    const submit = () => field.value.trim() && send(field.value);
    field.addEventListener("keydown", (event) => {
      if (event.key === "Escape") cancel();
      if (!sendsMessage(event)) return;
      event.preventDefault();
      submit();
    });
    const buttons = [button("Cancel", cancel, ""), button("Send", submit, "primary changes")];
    this.node.replaceChildren(field, element("footer", "", ...buttons));
    field.focus();
  }
}

export class AnswerView {
  thoughts = new MarkdownView();
  thinking = element("details", "", element("summary", "", "Thinking"), this.thoughts.node);
  text = new MarkdownView();
  note = element("span", "note");

  constructor(message, actions) {
    this.message = message;
    const regenerate = button("Regenerate", actions.regenerate, "quiet changes");
    const buttons = [versionPicker(actions), copyButton(() => message.content), regenerate];
    this.footer = element("footer", "", ...buttons, this.note);
    this.node = element("article", "assistant", this.thinking, this.text.node, this.footer);
    this.thinking.addEventListener("toggle", () => this.draw(this.complete));
  }

  draw(complete) {
    const { content, reasoning, note, failed } = this.message;
    this.complete = complete;
    this.node.ariaBusy = !complete;
    this.thinking.hidden = !reasoning;
    if (this.thinking.open) this.thoughts.show(reasoning, complete);
    this.text.show(content, complete);
    this.note.textContent = complete ? note : content ? "Writing…" : reasoning ? "Thinking…" : "Waiting…";
    this.note.classList.toggle("bad", failed);
  }
}
