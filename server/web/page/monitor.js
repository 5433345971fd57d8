// The monitor: /metrics as figures and tables.
import { button, byId, call, element } from "./common.js";

const SAMPLES = 60;
let shownIncidents = null;

const clock = (unixSeconds) => new Date(unixSeconds * 1000).toLocaleTimeString();
const share = (part, whole) => (whole ? `${Math.round((100 * part) / whole)}%` : "–");
const gib = (mib) => (mib / 1024).toFixed(1);

// `columns` maps each heading to the function that fills its cells.
function fillTable(id, items, columns) {
  const row = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
  const rows = items.map((item) => row("td", Object.values(columns).map((cell) => cell(item))));
  const head = rows.length ? row("th", Object.keys(columns)) : row("td", ["None"]);
  byId(id).replaceChildren(head, ...rows);
}

function showFigures({ engine, live, totals, hardware, experts }) {
  const { vram } = hardware;
  const figures = {
    Device: engine.device || "–",
    "Running, queued": `${live.running.length}, ${live.queued}`,
    "Completed, failed": `${totals.completed}, ${totals.failed}`,
    "Prompt tokens reused": share(totals.reused, totals.prompt_tokens),
    "RAM available": `${gib(hardware.ram_available_mib)} of ${gib(hardware.ram_total_mib)} GiB`,
    "Engine restarts": engine.restarts,
    ...(vram && { VRAM: `${gib(vram.used_mib)} GiB used, ${gib(vram.free_mib)} free of ${gib(vram.total_mib)}` }),
    ...(experts && {
      "Experts in VRAM": `${experts.cached} of ${experts.total}`,
      "Expert hit rate": share(experts.hits, experts.choices),
    }),
  };
  byId("figures").replaceChildren(
    ...Object.entries(figures).map(([name, value]) =>
      element("div", "", element("dt", "", name), element("dd", "", value)),
    ),
  );
}

function plotRate({ history: { tok_s: rates } }) {
  const peak = Math.max(0, ...rates);
  const point = (rate, index) => `${SAMPLES - rates.length + index},${98 - (96 * rate) / (peak || 1)}`;
  byId("rate").setAttribute("points", rates.map(point).join(" "));
  byId("peak").textContent = `peak ${peak.toFixed(0)}`;
}

export async function updateMonitor() {
  const metrics = await (await call("metrics")).json();
  byId("detail").textContent = `${metrics.engine.status}: ${metrics.engine.detail}`;
  showFigures(metrics);
  plotRate(metrics);
  fillTable("running", metrics.live.running, {
    Request: (job) => job.id,
    State: (job) => job.state,
    Prompt: (job) => `${job.prompt_read} of ${job.prompt_total}`,
    Generated: (job) => job.generated,
    "Tokens/s": (job) => (job.tok_s_mean || job.prefill_tok_s_mean).toFixed(1),
    Seconds: (job) => job.elapsed_s.toFixed(0),
  });
  fillTable("requests", metrics.requests, {
    Request: (job) => job.id,
    Time: (job) => clock(job.time),
    Finish: (job) => job.finish,
    Prompt: (job) => job.prompt_tokens,
    Reused: (job) => job.reused,
    Generated: (job) => job.output_tokens,
    "Tokens/s": (job) => job.decode_tok_s.toFixed(1),
    "Drafts kept": (job) => share(job.drafts_accepted, job.drafts_offered),
    ...(metrics.experts && { "Expert hits": (job) => share(job.hit_rate, job.hit_rate === null ? 0 : 1) }),
    Seconds: (job) => job.duration_s.toFixed(1),
  });
  showIncidents(metrics.incidents);
}

export function showProblem(error) {
  byId("detail").textContent = error.message;
}

// The routes under debug/ need the key, which a plain link would not send.
function fetching(action, ...parameters) {
  return () => action(...parameters).catch((error) => byId("timeline").replaceChildren(element("p", "bad", error.message)));
}

// Only when they change, so that a button keeps its focus.
function showIncidents(incidents) {
  const ids = incidents.map(({ id }) => id).join();
  if (ids === shownIncidents) return;
  shownIncidents = ids;
  const row = ({ id, time, kind, message }) => {
    const timeline = button("Timeline", fetching(showTimeline, `debug/timeline?incident=${id}`));
    const report = button("Report", fetching(download, `debug/report?incident=${id}`, "varve-report.md"));
    return element("li", "", element("b", "", `${clock(time)} ${kind}`), timeline, report, element("p", "", message));
  };
  byId("incidents").replaceChildren(...(incidents.length ? incidents.map(row) : [element("li", "", "None")]));
}

// The timeline has a script of its own, so it gets a sandbox.
async function showTimeline(path) {
  const page = await (await call(path)).text();
  const frame = Object.assign(element("iframe", ""), { src: "frame.html", title: "Timeline" });
  frame.sandbox = "allow-scripts";
  frame.addEventListener("load", () => frame.contentWindow.postMessage(page, "*"), { once: true });
  byId("timeline").replaceChildren(frame);
  frame.scrollIntoView();
}

async function download(path, name) {
  const link = element("a", "");
  link.href = URL.createObjectURL(await (await call(path)).blob());
  link.download = name;
  link.click();
  URL.revokeObjectURL(link.href);
}

export function startMonitor() {
  byId("show-timeline").addEventListener("click", fetching(showTimeline, "debug/timeline"));
  byId("recording").addEventListener("click", fetching(download, "debug/recording", "varve-recording.jsonl.gz"));
}
