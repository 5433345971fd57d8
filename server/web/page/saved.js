// Chats, and their place in the browser's IndexedDB.
//
// A chat is {id, title, updated, messages, last}. Each message names its `parent` by index, or null.
// Editing and regenerating add a message beside the old one, so nothing is lost. What is shown is
// the way from the start to the message `last`.

export function newChat() {
  const id = Date.now().toString(36) + Math.random().toString(36).slice(2, 6);
  return { id, title: "", updated: 0, messages: [], last: null };
}

export function addMessage(chat, parent, message) {
  chat.last = chat.messages.push({ ...message, parent }) - 1;
  chat.title ||= message.content.trim().slice(0, 100) || "A picture";
  return chat.last;
}

export function pathTo(chat, index) {
  const path = [];
  for (; index !== null; index = chat.messages[index].parent) path.push(index);
  return path.reverse();
}

export function versionsOf(chat, index) {
  const { parent } = chat.messages[index];
  return [...chat.messages.keys()].filter((other) => chat.messages[other].parent === parent);
}

// Shows that message, and the newest of what has followed it.
export function chooseVersion(chat, index) {
  for (; index >= 0; index = chat.messages.findLastIndex(({ parent }) => parent === chat.last)) {
    chat.last = index;
  }
}

// Titles have a store of their own, so that the list does not load every chat's pictures.
const STORES = ["chats", "titles"];
const database = new Promise((resolve, reject) => {
  const request = indexedDB.open("varve", 1);
  request.onupgradeneeded = () => {
    for (const name of STORES) request.result.createObjectStore(name, { keyPath: "id" });
  };
  request.onsuccess = () => resolve(request.result);
  request.onerror = () => reject(request.error);
});

async function transact(mode, work) {
  const transaction = (await database).transaction(STORES, mode);
  const request = work(...STORES.map((name) => transaction.objectStore(name)));
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(request?.result);
    transaction.onabort = () => reject(transaction.error);
  });
}

// Its messages are the ids of chats that another tab has changed.
export const otherTabs = new BroadcastChannel("varve");

export const loadChat = (id) => transact("readonly", (chats) => chats.get(id));

export async function listChats() {
  const all = await transact("readonly", (chats, titles) => titles.getAll());
  return all.sort((a, b) => b.updated - a.updated);
}

export async function saveChat(chat) {
  await transact("readwrite", (chats, titles) => {
    chats.put(chat);
    titles.put({ id: chat.id, title: chat.title, updated: chat.updated });
  });
  otherTabs.postMessage(chat.id);
}

export async function deleteChat(id) {
  await transact("readwrite", (...stores) => stores.forEach((store) => store.delete(id)));
  otherTabs.postMessage(id);
}
