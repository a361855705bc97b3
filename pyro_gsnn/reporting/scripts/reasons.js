// A node's reasons, or the command that gives them.

function explainCommand(id) {
  const quoted = /^[\w.@%+:,/-]+$/.test(id) ? id : `'${id.replaceAll("'", "'\\''")}'`;
  return `pyro-gsnn explain --model DIR/model SOURCE --node${id.startsWith("-") ? "=" : " "}${quoted}`;
}

function reasonsOf(node) {
  const found = data.reasons[views.explained?.nodes.indexOf(node)];
  const note = (...parts) => element("p", { className: "note" }, ...parts);
  if (!found)
    return [
      note(
        "Not in this page. With the fit's input as SOURCE, run ",
        element("code", {}, explainCommand(ids[node])),
      ),
    ];
  if (!found.reasons.length) return [note("No single input moves this prediction.")];
  const row = ({ text, effect, shown }) => {
    const bar = element("span", { className: `bar ${effect > 0 ? "raises" : "lowers"}` });
    bar.style.width = `${Math.ceil(44 * Math.abs(effect / found.reasons[0].effect))}px`;
    return element(
      "tr",
      {},
      ...[shown, bar, element("bdi", {}, text)].map((content) => element("td", {}, content)),
    );
  };
  return [note(found.caption), element("table", { className: "reasons" }, ...found.reasons.map(row))];
}
