// pi asks about no call by itself. This extension submits each to the runner, whose answer is "allow" or
// the words that the model is to get instead.

interface Call {
  toolCallId: string;
  toolName: string;
  input: unknown;
}

interface Context {
  signal?: AbortSignal;
  ui: { input(title: string, placeholder: string, options: { signal?: AbortSignal }): Promise<string | undefined> };
}

type Ruling = { block: true; reason: string } | undefined;

interface Pi {
  on(event: "tool_call", handler: (call: Call, context: Context) => Promise<Ruling>): void;
}

export default function gate(pi: Pi): void {
  pi.on("tool_call", async ({ toolCallId, toolName, input }, context) => {
    const call = JSON.stringify({ toolCallId, toolName, args: input });
    // Without the signal, an open dialog keeps pi from being interrupted or ended.
    const answer = await context.ui.input("shotclock", call, { signal: context.signal });
    return answer === "allow" ? undefined : { block: true, reason: answer ?? "The call was cancelled." };
  });
}
