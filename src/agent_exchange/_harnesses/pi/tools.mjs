// Whether the model has AX's tools. No event says that a server has connected, so this looks until they are there.
const FIRST_PAUSE_MILLISECONDS = 50;
const LONGEST_PAUSE_MILLISECONDS = 10_000;
const PROBLEM =
  "its model does not have AX's tools. See whether /mcp lists `ax` as connected, and whether --tools or --exclude-tools leaves them out.";

export function watchTools(pi, show) {
  let pause = FIRST_PAUSE_MILLISECONDS;
  let timer;

  function check() {
    clearTimeout(timer);
    const tools = pi.getActiveTools().includes("mcp__ax__get_message");
    pause = tools ? FIRST_PAUSE_MILLISECONDS : Math.min(pause * 1.2, LONGEST_PAUSE_MILLISECONDS);
    show({ tools, problem: pause > LONGEST_PAUSE_MILLISECONDS / 4 ? PROBLEM : "" });
    if (!tools) timer = setTimeout(check, pause).unref();
    return tools;
  }

  pi.on("session_shutdown", () => clearTimeout(timer));
  check();
  return { check };
}
