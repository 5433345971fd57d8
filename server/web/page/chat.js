// The chat that is open, the answers under way, and the list of saved chats.
import { newAnswer, streamAnswer } from "./answer.js";
import { button, byId, element } from "./common.js";
import { AnswerView, QuestionView, sendsMessage } from "./messages.js";
import { getAttached, setAttached } from "./pictures.js";
import * as saved from "./saved.js";

const SAVE_EVERY_MS = 2000;
const LEAST_PAUSE_MS = 30; // between redraws
const scroller = byId("scroller");
let chat = saved.newChat();
let views = []; // of the messages that are shown
// By chat id: {chat, controller}. An answer goes on while another chat is open.
const running = new Map();

function showStorageProblem(error) {
  byId("storage").replaceChildren(`This browser does not keep the chats: ${error?.message}`);
  byId("storage").classList.add("bad");
}

const save = (changed) => saved.saveChat(changed).catch(showStorageProblem);

async function remove({ id, title }) {
  if (!confirm(`Delete "${title}"?`)) return;
  running.get(id)?.controller.abort();
  running.delete(id);
  await saved.deleteChat(id).catch(showStorageProblem);
  if (id === chat.id) location.hash = "#chat";
  drawList();
}

async function drawList() {
  const row = (entry) => {
    const link = Object.assign(element("a", "", entry.title), { href: `#chat/${entry.id}` });
    link.ariaCurrent = entry.id === chat.id ? "page" : null;
    const cross = Object.assign(button("×", () => remove(entry)), { ariaLabel: `Delete ${entry.title}` });
    return element("li", "", link, cross);
  };
  const entries = (await saved.listChats().catch(showStorageProblem)) ?? [];
  byId("chats").replaceChildren(...entries.map(row));
}

// Follows the answer, unless the reader has scrolled away from its end.
function keepingInView(change) {
  const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
  change();
  if (atEnd) scroller.scrollTop = scroller.scrollHeight;
}

function viewOf(index) {
  const message = chat.messages[index];
  const choose = (version) => {
    saved.chooseVersion(chat, version);
    drawChat();
    save(chat);
  };
  const actions = {
    index,
    versions: saved.versionsOf(chat, index),
    choose,
    edit: (content) => ask(message.parent, content, message.pictures),
    regenerate: () => answer(message.parent),
  };
  const view = new (message.role === "user" ? QuestionView : AnswerView)(message, actions);
  view.draw?.(!running.has(chat.id) || index !== chat.last);
  return Object.assign(view, { shows: message });
}

function drawControls() {
  const isRunning = running.has(chat.id);
  byId("stop").hidden = !isRunning;
  byId("send").hidden = isRunning;
  byId("messages").classList.toggle("running", isRunning);
}

// Keeps the messages at the start that have not changed.
function drawChat() {
  const path = saved.pathTo(chat, chat.last);
  let kept = 0;
  while (kept < path.length && views[kept]?.shows === chat.messages[path[kept]]) ++kept;
  for (const view of views.splice(kept)) view.node.remove();
  views.push(...path.slice(kept).map(viewOf));
  byId("messages").append(...views.slice(kept).map((view) => view.node));
  byId("chat-link").href = chat.title ? `#chat/${chat.id}` : "#chat";
  drawControls();
}

// Takes at most a fifth of the time, however much is drawn.
function paced(draw) {
  let due = 0;
  let pending = false;
  const run = () => {
    const started = performance.now();
    draw();
    const now = performance.now();
    due = now + Math.max(LEAST_PAUSE_MS, 4 * (now - started));
    pending = false;
  };
  return () => {
    if (!pending) setTimeout(() => requestAnimationFrame(run), due - performance.now());
    pending = true;
  };
}

async function answer(question) {
  if (running.has(chat.id)) return;
  const asked = chat;
  const history = saved.pathTo(asked, question).map((index) => asked.messages[index]);
  const message = asked.messages[saved.addMessage(asked, question, newAnswer())];
  const run = { chat: asked, controller: new AbortController() };
  running.set(asked.id, run);
  asked.updated = Date.now();
  window.history.replaceState(null, "", `#chat/${asked.id}`);
  drawChat();
  scroller.scrollTop = scroller.scrollHeight;
  save(asked).then(drawList);

  const isWanted = () => running.get(asked.id) === run; // and its chat not deleted
  const draw = () => keepingInView(() => views.find(({ shows }) => shows === message)?.draw(!isWanted()));
  const saving = setInterval(() => isWanted() && save(asked), SAVE_EVERY_MS);
  await streamAnswer(history, message, run.controller.signal, paced(draw));
  clearInterval(saving);
  if (!isWanted()) return;
  running.delete(asked.id);
  draw();
  drawControls();
  save(asked);
}

function ask(parent, content, pictures) {
  if (!running.has(chat.id)) answer(saved.addMessage(chat, parent, { role: "user", content, pictures }));
}

function fitPrompt() {
  const prompt = byId("prompt");
  prompt.style.height = "auto";
  prompt.style.height = `${prompt.scrollHeight}px`;
}

function send(event) {
  event.preventDefault();
  const text = byId("prompt").value;
  const pictures = getAttached();
  if (running.has(chat.id) || !(text.trim() || pictures.length)) return;
  byId("prompt").value = "";
  fitPrompt();
  setAttached([]);
  // A question that got no answer, perhaps for being too long, is not sent again with this one.
  const last = chat.messages[chat.last];
  const unanswered = last?.failed && !last.content;
  ask(unanswered ? chat.messages[last.parent].parent : chat.last, text, pictures);
}

function showSidebar(shown) {
  byId("sidebar").classList.toggle("shown", shown);
  byId("menu").ariaExpanded = shown;
}

async function load(id) {
  const stored = id && (await saved.loadChat(id).catch(showStorageProblem));
  return running.get(id)?.chat ?? (stored || saved.newChat());
}

// Without an id, a new one.
export async function openChat(id) {
  if (id === chat.id) return;
  const { hash } = location;
  const loaded = await load(id);
  if (hash !== location.hash) return;
  chat = loaded;
  drawChat();
  scroller.scrollTop = scroller.scrollHeight;
  drawList();
}

async function followOtherTab({ data: id }) {
  drawList();
  if (id !== chat.id) return;
  const loaded = await load(id);
  if (id !== chat.id) return;
  chat = loaded;
  keepingInView(drawChat);
}

export function startChat() {
  byId("composer").addEventListener("submit", send);
  byId("prompt").addEventListener("keydown", (event) => sendsMessage(event) && send(event));
  byId("prompt").addEventListener("input", fitPrompt);
  byId("stop").addEventListener("click", () => running.get(chat.id)?.controller.abort());
  byId("menu").addEventListener("click", () => showSidebar(byId("menu").ariaExpanded !== "true"));
  byId("chat").addEventListener("click", ({ target }) => target.closest("a, section") && showSidebar(false));
  byId("new-chat").addEventListener("click", () => byId("prompt").focus());
  saved.otherTabs.addEventListener("message", followOtherTab);
}
