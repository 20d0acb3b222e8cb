// A log line is drawn, and never sent to the model. Copilot reads it as Markdown, which could hide part of a message.
// It decodes entities after that, so a backslash alone does not protect an ampersand.
export function draw(session, text, level = "info") {
  const literal = text.replaceAll("&", "&amp;").replace(/[!-/:-@[-`{-~]/g, "\\$&");
  return session.log(literal, { level, ephemeral: true });
}
