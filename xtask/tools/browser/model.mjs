// A scripted model that speaks Anthropic's Messages API, for the real agents.

import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

let calls = 0;

function* eventsOf(model, blocks) {
  const usage = { input_tokens: 100, output_tokens: 10 };
  yield { type: "message_start", message: { id: `msg_${++calls}`, type: "message", role: "assistant", model, content: [], usage } };
  for (const [index, block] of blocks.entries()) {
    const isText = typeof block === "string";
    const start = isText ? { type: "text", text: "" } : { type: "tool_use", id: `toolu_${++calls}`, name: block.name, input: {} };
    const delta = isText ? { type: "text_delta", text: block } : { type: "input_json_delta", partial_json: JSON.stringify(block.input) };
    yield { type: "content_block_start", index, content_block: start };
    yield { type: "content_block_delta", index, delta };
    yield { type: "content_block_stop", index };
  }
  yield { type: "message_delta", delta: { stop_reason: blocks.every((block) => typeof block === "string") ? "end_turn" : "tool_use" }, usage };
  yield { type: "message_stop" };
}

/**
 * Returns the model's address. `scripts` has, for some words of a conversation's first message, the answers in that
 * conversation. An answer is a list of texts and calls.
 */
export async function startModel(context, scripts) {
  const server = createServer(async (request, response) => {
    const { model, messages = [], tools = [] } = await json(request).catch(() => ({}));
    const script = Object.entries(scripts).find(([words]) => tools.length > 0 && JSON.stringify(messages[0]).includes(words));
    const blocks = script?.[1].shift() ?? ["Done."];
    response.setHeader("content-type", "text/event-stream");
    response.end([...eventsOf(model, blocks)].map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join(""));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  context.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}
