// The least that a user of the Claude Agent SDK could write: one query, and a loop that counts.
//
// Usage: node sdk-driver.mjs AGENT PROMPT [LIMIT_MS]
// Prints the counts when the turn succeeds. Exits 124 when the limit stopped it.

import { query } from "@anthropic-ai/claude-agent-sdk";

/** @typedef {import("@anthropic-ai/claude-agent-sdk").SDKMessage} Message */
/** @typedef {{ text: number, calls: number, results: number }} Tally */

/**
 * @param {Tally} tally
 * @param {Message} message
 * @returns {void}
 */
function count(tally, message) {
  if (message.type === "stream_event") {
    const { event } = message;
    if (event.type === "content_block_delta" && event.delta.type === "text_delta") {
      tally.text += event.delta.text.length;
    }
  } else if (message.type === "assistant" || message.type === "user") {
    const { content } = message.message;
    for (const block of typeof content === "string" ? [] : content) {
      if (block.type === "tool_use") tally.calls += 1;
      if (block.type === "tool_result") tally.results += 1;
    }
  }
}

const [agent, prompt, limitMs] = process.argv.slice(2);
const abortController = new AbortController();
const options = { pathToClaudeCodeExecutable: agent, includePartialMessages: true, abortController };
/** @type {Tally} */
const totals = { text: 0, calls: 0, results: 0 };
/** @type {NodeJS.Timeout | undefined} */
let timer;

try {
  for await (const message of query({ prompt, options })) {
    // The SDK has no limit of its own. This one starts with the turn.
    if (limitMs) timer ??= setTimeout(() => abortController.abort(), Number(limitMs));
    count(totals, message);
    if (message.type === "result" && !message.is_error) console.log(JSON.stringify(totals));
  }
} catch (error) {
  if (!abortController.signal.aborted) throw error;
  process.exitCode = 124;
}
