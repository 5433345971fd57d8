// Asks the server for an answer, and fills a message with it.
import { call } from "./common.js";
import { requestSettings } from "./settings.js";

async function* chunksOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = (rest + read.value).split("\n");
    rest = lines.pop();
    for (const line of lines.filter((text) => text.startsWith("data: "))) {
      const data = line.slice("data: ".length);
      if (data === "[DONE]") return;
      const chunk = JSON.parse(data);
      if (chunk.error) throw new Error(chunk.error.message);
      yield chunk;
    }
  }
  throw new Error("the connection was cut");
}

function toApi({ role, content, reasoning, pictures }) {
  if (role === "assistant") return { role, content, reasoning_content: reasoning };
  const parts = pictures.map((url) => ({ type: "image_url", image_url: { url } }));
  return { role, content: parts.length ? [...parts, { type: "text", text: content }] : content };
}

function summary({ choices, timings }) {
  const cut = choices[0].finish_reason === "length" ? "; cut off at the limit" : "";
  return `${timings.predicted_n} tokens, ${timings.predicted_per_second.toFixed(1)} a second${cut}`;
}

// As it is saved meanwhile, so that it says what happened if the page is closed.
export const newAnswer = () => ({ role: "assistant", content: "", reasoning: "", note: "Unfinished", failed: false });

export async function streamAnswer(history, answer, signal, onNews) {
  const { system, ...fields } = requestSettings();
  const messages = [...(system ? [{ role: "system", content: system }] : []), ...history.map(toApi)];
  const body = JSON.stringify({ ...fields, messages, stream: true });
  try {
    for await (const chunk of chunksOf(await call("v1/chat/completions", { method: "POST", body, signal }))) {
      const { delta } = chunk.choices[0];
      answer.reasoning += delta.reasoning_content ?? "";
      answer.content += delta.content ?? "";
      if (chunk.timings) answer.note = summary(chunk);
      onNews();
    }
  } catch (error) {
    answer.failed = !signal.aborted;
    answer.note = answer.failed ? error.message : "Stopped";
  }
}
