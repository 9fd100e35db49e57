// The two routes that the page calls. Paths are relative, so a proxy may serve it under a prefix.

async function call(path, key, options = {}) {
  const headers = { "Content-Type": "application/json" };
  if (key) headers.Authorization = `Bearer ${key}`;
  const response = await fetch(path, { ...options, headers }).catch(() => {
    throw new Error("The server does not answer. Check that it is running.");
  });
  if (response.ok) return response;
  const { status } = response;
  const body = await response.json().catch(() => null);
  const message = status === 401
    ? "The API key is missing or wrong. Enter it in Settings."
    : body?.error?.message ?? `The server answered with status ${status}.`;
  throw Object.assign(new Error(message), { status });
}

export async function properties(key) {
  return (await call("props", key)).json();
}

// Yields each chunk of a streamed chat completion, and throws if the stream ends early.
export async function* complete(request, key, signal) {
  const body = JSON.stringify({ ...request, stream: true }, wellFormed);
  const response = await call("v1/chat/completions", key, { method: "POST", body, signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let pending = ""; ;) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    if (done) throw new Error("The connection was lost before the reply ended.");
    const lines = (pending + value).split("\n");
    pending = lines.pop();
    for (const line of lines) {
      if (!line.startsWith("data:")) continue;
      const data = line.slice("data:".length).trim();
      if (data === "[DONE]") return;
      const chunk = JSON.parse(data);
      if (chunk.error) throw new Error(chunk.error.message);
      yield chunk;
    }
  }
}

// Half of a surrogate pair, as a bad paste can leave, has no UTF-8 form.
function wellFormed(_name, value) {
  return typeof value === "string" ? value.toWellFormed() : value;
}
