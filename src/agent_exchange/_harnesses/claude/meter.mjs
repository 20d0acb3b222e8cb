// A hooks module, which runs inside Claude Code. It notes what no ordinary hook is told, in a file that meter.py reads.

const reading = { id: Date.now(), tokens: { input: 0, cached: 0, output: 0 }, resets_at: 0, denial: "" };

async function save($) {
  // Beside the plugin, as Claude loads a module again when its own folder changes.
  await $.fs.write(`${$.plugin.root}/../meter.json`, JSON.stringify(reading));
}

function count(usage) {
  const cached = usage?.cache_read_input_tokens ?? 0;
  reading.tokens.input += (usage?.input_tokens ?? 0) + (usage?.cache_creation_input_tokens ?? 0) + cached;
  reading.tokens.cached += cached;
  reading.tokens.output += usage?.output_tokens ?? 0;
}

export function register(on) {
  on("turn.step", async function* ($, request, next) {
    const response = yield* next(request);
    count(response.usage);
    const { rateLimits } = await $.session.usage();
    const spent = rateLimits.filter((limit) => limit.percentUsed >= 100 && limit.resetsAt);
    reading.resets_at = Math.max(0, ...spent.map((limit) => Date.parse(limit.resetsAt) / 1000));
    reading.denial = "";
    await save($);
    return response;
  });

  on("session.compact", async ($, compaction, next) => {
    const result = await next(compaction);
    count(result.usage);
    await save($);
    return result;
  });

  on("prompt.submit", async ($, prompt, next) => {
    const result = await next(prompt);
    const [reason] = (result.drop ?? "").split("\n\nOriginal prompt:");
    const isPersonsHook = reason.includes("hook") && !reason.includes("\nAX: ");
    const denial = isPersonsHook && prompt.text.startsWith("AX message ") ? reason : "";
    if (denial !== reading.denial) {
      reading.denial = denial;
      await save($);
    }
    return result;
  });
}
