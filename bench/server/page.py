"""How busy the page is while an answer of 20,000 tokens streams in, in each quarter of the answer.

Usage: page.py URL [TOKENS_A_SECOND]

URL is a running server's page, varve's or llama.cpp's. The answers are made up in the browser.
"""

import shutil
import sys

from playwright.sync_api import Browser, sync_playwright

TOKENS = 20_000
LETTERS_A_TOKEN = 4
SENTENCE = "The **cache** keeps `item_{0}` near, and a [link](https://example.org/{0}) says why. "
FUNCTION = 'def step_{0}(x):\n    """Adds {0}."""\n    return x + {0}  # always\n\n'
SHAPES = {
    "mixed": (
        "",
        f"## Part {{0}}\n\n{SENTENCE * 3}\n\n- one\n- two\n\n```python\n{FUNCTION}```\n\n",
    ),
    "one block of code": ("```python\n", FUNCTION),
    "one list": ("", f"{{0}}. {SENTENCE}\n"),
    "one table": ("|n|text|\n|-|-|\n", f"|{{0}}|{SENTENCE}|\n"),
    "one paragraph": ("", SENTENCE),
}

# Answers the chat request with what send() is given.
STAND_IN = r"""
const realFetch = fetch;
window.fetch = (url, options) => {
  if (!String(url).includes("chat/completions")) return realFetch(url, options);
  const body = new ReadableStream({ start: (stream) => (window.stream = stream) });
  return Promise.resolve(new Response(body.pipeThrough(new TextEncoderStream())));
};
window.send = async ([tokens, rate]) => {
  const start = performance.now();
  for (let sent = 0; sent < tokens.length; await new Promise((go) => setTimeout(go, 10))) {
    const due = Math.min(tokens.length, ((performance.now() - start) * rate) / 1000);
    for (; sent < due; ++sent) {
      const chunk = { choices: [{ delta: { content: tokens[sent] } }] };
      stream.enqueue(`data: ${JSON.stringify(chunk)}\n\n`);
    }
  }
  await new Promise(requestAnimationFrame);
};
"""


def busy_shares(browser: Browser, url: str, text: str, rate: float) -> list[float]:
    """The main thread's processor time, over the time that the tokens should take."""
    page = browser.new_page()
    page.add_init_script(STAND_IN)
    page.goto(url, wait_until="networkidle")
    page.locator("textarea:visible").fill("Go")
    page.keyboard.press("Enter")
    page.wait_for_function("() => window.stream !== undefined")
    browser_tools = page.context.new_cdp_session(page)
    browser_tools.send("Performance.enable")

    def busy_s() -> float:
        metrics = browser_tools.send("Performance.getMetrics")["metrics"]
        return float(next(one["value"] for one in metrics if one["name"] == "ThreadTime"))

    tokens = [text[at * LETTERS_A_TOKEN :][:LETTERS_A_TOKEN] for at in range(TOKENS)]
    shares = []
    for start in range(0, TOKENS, TOKENS // 4):
        before = busy_s()
        page.evaluate("part => send(part)", [tokens[start : start + TOKENS // 4], rate])
        shares.append((busy_s() - before) / (TOKENS / 4 / rate))
    page.close()
    return shares


def main() -> None:
    rate = float(sys.argv[2]) if len(sys.argv) > 2 else 1000
    with sync_playwright() as driver:
        chromium = shutil.which("chromium-headless-shell") or shutil.which("chromium")
        browser = driver.chromium.launch(executable_path=chromium)
        for name, (head, piece) in SHAPES.items():
            text = head + "".join(piece.format(number) for number in range(1, 2000))
            shares = busy_shares(browser, sys.argv[1], text, rate)
            print(f"{name:18}", *(f"{share:5.0%}" for share in shares), flush=True)


if __name__ == "__main__":
    main()
