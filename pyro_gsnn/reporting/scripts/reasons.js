// A node's reasons, and the command that measures them.

function explainCommand(id) {
  const quoted = (text) => (/^[\w.@%+:,/-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);
  const [node, time] = data.past ? exampleParts(id) : [id];
  const start = data.reasons.command ?? "pyro-gsnn explain --model DIR/model SOURCE";
  return `${start} --node${node.startsWith("-") ? "=" : " "}${quoted(node)}${time ? ` --at ${time}` : ""}`;
}

function reasonsOf(node) {
  const { nodes, texts, subjects, about, command } = data.reasons;
  if (!nodes) return [note("None were made: the fit was interrupted or on a cluster, or its model has none.")];
  const lead = command ? "To measure them, run " : "To measure them, with the fit's input as SOURCE, run ";
  const measuring = note(lead, element("code", {}, explainCommand(ids[node])));
  const pairs = nodes[node];
  if (!pairs.length) return [note("No single input seems to move this prediction."), measuring];
  const [subject, chance] = about[node] ?? [];
  const figure = about[node] ? `${percent(chance)} for ${subjects[subject]}, in points` : "predicted value";
  const rows = [];
  for (let at = 0; at < pairs.length; at += 2) {
    const effect = pairs[at + 1] * (about[node] ? 100 : 1);
    const shown = effect.toLocaleString("en", { maximumSignificantDigits: 2, signDisplay: "always" });
    const bar = element("span", { className: `bar ${effect > 0 ? "raises" : "lowers"}` });
    bar.style.width = `${Math.ceil(44 * Math.abs(pairs[at + 1] / pairs[1]))}px`;
    rows.push(tableRow("td", [shown, bar, element("bdi", {}, texts[pairs[at]])]));
  }
  return [
    note(`About how far each input alone moves the ${figure}. They don't add up to it.`),
    element("table", { className: "reasons" }, ...rows),
    measuring,
  ];
}
