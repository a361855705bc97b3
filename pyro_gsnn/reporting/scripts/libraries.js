// Unpacks Plotly and DataTables, which the page carries as base64 of gzip.

async function unpacked(name, type) {
  const text = atob(byId(`packed-${name}`).textContent);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream, { headers: { "Content-Type": `${type};charset=utf-8` } }).blob();
}

async function loadPlotly() {
  const src = URL.createObjectURL(await unpacked("plots", "text/javascript"));
  await new Promise((onload, onerror) => document.head.append(element("script", { src, onload, onerror })));
  return window.Plotly;
}

async function loadDataTable() {
  document.head.prepend(element("style", {}, await (await unpacked("table_style", "text/css")).text()));
  return (await import(URL.createObjectURL(await unpacked("tables", "text/javascript")))).default;
}
